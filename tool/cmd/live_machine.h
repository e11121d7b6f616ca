/* This machine, as the library's devices see it. */
#ifndef FERRY_TOOL_CMD_LIVE_MACHINE_H
#define FERRY_TOOL_CMD_LIVE_MACHINE_H

#include "tool/topology/machine.h"

/*
 * machine_discover() for the context's GPUs, with peer access and the timings that the proof cache
 * holds. Starts no proof. machine_find_gpu() finds a device by its name.
 */
ferry_status topo_live(ferry_context *context, machine **out);

#endif
