/* Where `peer` can be tried only on buffers allocated with FERRY_BUFFER_SINGLE_DEVICE. */
#ifndef FERRY_TOOL_BENCH_SINGLE_DEVICE_H
#define FERRY_TOOL_BENCH_SINGLE_DEVICE_H

#include <gpuferry.h>

/* Whether this is an OpenCL device with AMD's extension for direct copies. */
bool peer_needs_single_device(ferry_device *device);

static inline bool pair_needs_single_device(ferry_device *src, ferry_device *dst)
{
    return src != dst && peer_needs_single_device(src) && peer_needs_single_device(dst);
}

#endif
