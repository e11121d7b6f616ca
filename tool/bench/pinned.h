/* Host memory that the raw drivers pin for both devices of a pair, as far as they can. */
#ifndef FERRY_TOOL_BENCH_PINNED_H
#define FERRY_TOOL_BENCH_PINNED_H

#include "tool/bench/station.h"

typedef struct pinned {
    unsigned char *bytes;
    lane *owner;     /* whose driver allocated it */
    void *mapped;    /* the cl_mem, if that is OpenCL */
    lane *registrar; /* the CUDA lane that pinned OpenCL's mapping too, or NULL */
} pinned;

/* Zeroed, and near its device. At least one station must be a device. Free it after failure too. */
ferry_status pinned_alloc(pinned *self, station *a, station *b, size_t size);
void pinned_free(pinned *self);

#endif
