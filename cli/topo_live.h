/* This machine, as the library's devices see it. */
#ifndef FERRY_CLI_TOPO_LIVE_H
#define FERRY_CLI_TOPO_LIVE_H

#include "topology/machine.h"

/*
 * machine_discover() for the context's GPUs, with peer access and the timings that the proof cache
 * holds. Starts no proof. machine_find_gpu() finds a device by its name.
 */
ferry_status topo_live(ferry_context *context, machine **out);

#endif
