#include "tool/bench/batch.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum { SOURCE_IN_STREAM_ORDER = 1 };

bool batch_find(batch *self)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        return false;
    void *newer = dlsym(library, "cuMemcpyBatchAsync_v2");
    void *older = dlsym(library, "cuMemcpyBatchAsync");
    memcpy(&self->call_13, &newer, sizeof newer);
    memcpy(&self->call_12, &older, sizeof older);
    dlclose(library);
    return newer || older;
}

ferry_status batch_describe(batch *self, void *dst, void *src, void *staging,
                            const ferry_block *blocks, size_t count)
{
    self->sources = calloc(count, sizeof *self->sources);
    self->staged = calloc(count, sizeof *self->staged);
    self->destinations = calloc(count, sizeof *self->destinations);
    self->sizes = calloc(count, sizeof *self->sizes);
    if (!self->sources || !self->staged || !self->destinations || !self->sizes)
        return fail(FERRY_NO_MEMORY, "no host memory for a batch of %zu copies", count);
    CUdeviceptr next = (CUdeviceptr)staging;
    for (size_t i = 0; i < count; i++) {
        self->sources[i] = (CUdeviceptr)src + blocks[i].src_offset;
        self->destinations[i] = (CUdeviceptr)dst + blocks[i].dst_offset;
        self->sizes[i] = blocks[i].size;
        self->staged[i] = next;
        next += blocks[i].size;
    }
    return FERRY_OK;
}

ferry_status batch_move(const batch *self, raw_queue *by, bool to_host, size_t first, size_t count)
{
    CUdeviceptr *to = (to_host ? self->staged : self->destinations) + first;
    CUdeviceptr *from = (to_host ? self->sources : self->staged) + first;
    size_t *sizes = self->sizes + first;
    batch_attributes of_all = {.source_order = SOURCE_IN_STREAM_ORDER};
    size_t start = 0;
    size_t failed;
    TRY(cuda_raw_queue_enter(by));
    CUresult result =
        self->call_13
            ? self->call_13(to, from, sizes, count, &of_all, &start, 1, by->queue)
            : self->call_12(to, from, sizes, count, &of_all, &start, 1, &failed, by->queue);
    return cuda_check(result, "cuMemcpyBatchAsync");
}

void batch_close(batch *self)
{
    free(self->sizes);
    free(self->destinations);
    free(self->staged);
    free(self->sources);
}
