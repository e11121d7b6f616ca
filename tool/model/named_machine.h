/* Idealised machines, for asking what another link would change. */
#ifndef FERRY_TOOL_MODEL_NAMED_MACHINE_H
#define FERRY_TOOL_MODEL_NAMED_MACHINE_H

#include "tool/topology/machine.h"

/*
 * A machine for "what if" questions: `gpu_count` GPUs with peer access, each on its own link named
 * "pcie3", "pcie4", "pcie5" (16 lanes) or "nvlink" (H100s on NVSwitches, and PCIe 5 to the host).
 */
ferry_status named_machine_create(const char *link, size_t gpu_count, machine **out);

#endif
