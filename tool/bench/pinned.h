/* Host memory that the raw drivers pin for both devices of a pair, as far as they can. */
#ifndef FERRY_TOOL_BENCH_PINNED_H
#define FERRY_TOOL_BENCH_PINNED_H

#include "tool/bench/bench_device.h"

typedef struct pinned {
    unsigned char *bytes;
    raw_queue *owner;     /* whose driver allocated it */
    void *mapped;         /* the cl_mem, if that is OpenCL */
    raw_queue *registrar; /* the CUDA queue that pinned OpenCL's mapping too, or NULL */
} pinned;

/*
 * Allocates zeroed memory near the device. `a` and `b` must not both be the host. Free it even
 * after a failure.
 */
ferry_status pinned_alloc(pinned *self, bench_device *a, bench_device *b, size_t size);
void pinned_free(pinned *self);

#endif
