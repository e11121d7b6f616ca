/* cuMemcpyBatchAsync, which came with CUDA 12.8 and lost a parameter in 13.0. */
#ifndef FERRY_TOOL_BENCH_BATCH_H
#define FERRY_TOOL_BENCH_BATCH_H

#include <gpuferry/region.h>

#include "backend/cuda/driver.h"
#include "tool/bench/raw_queue.h"

/* CUmemcpyAttributes */
typedef struct batch_attributes {
    unsigned source_order;
    CUmemLocation source_hint, destination_hint;
    unsigned flags;
} batch_attributes;

/* Starts zeroed. */
typedef struct batch {
    CUresult (*call_13)(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                        batch_attributes *attributes, size_t *starts, size_t attribute_count,
                        CUstream stream);
    CUresult (*call_12)(CUdeviceptr *dsts, CUdeviceptr *srcs, size_t *sizes, size_t count,
                        batch_attributes *attributes, size_t *starts, size_t attribute_count,
                        size_t *failed, CUstream stream);
    CUdeviceptr *sources, *staged, *destinations;
    size_t *sizes;
} batch;

/* Whether the driver, which must be loaded already, has the call. */
bool batch_find(batch *self);

/* Builds the call's arrays once, outside the timed span. The blocks lie packed in `staging`. */
ferry_status batch_describe(batch *self, void *dst, void *src, void *staging,
                            const ferry_block *blocks, size_t count);

/* Enqueues `count` blocks from number `first`, into the staging memory or out of it. */
ferry_status batch_move(const batch *self, raw_queue *by, bool to_host, size_t first, size_t count);

void batch_close(batch *self);

#endif
