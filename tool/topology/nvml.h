/* What NVIDIA's management library adds to discovery. It is opened on demand. */
#ifndef FERRY_TOOL_TOPOLOGY_NVML_H
#define FERRY_TOOL_TOPOLOGY_NVML_H

#include "tool/topology/machine.h"

/*
 * Adds NVLinks, PCIe links and paths to the GPUs that NVML knows by address. Notes what it lacks.
 */
ferry_status nvml_describe(machine *m);

#endif
