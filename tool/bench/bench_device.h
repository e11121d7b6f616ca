/* A device as the bench sees it. Its queues and kernels serve every pair that it is part of. */
#ifndef FERRY_TOOL_BENCH_BENCH_DEVICE_H
#define FERRY_TOOL_BENCH_BENCH_DEVICE_H

#include "tool/bench/raw_queue.h"

typedef struct bench_device {
    ferry_context *context;
    ferry_device *device;
    ferry_device_info info;
    uint64_t buffer_flags; /* for every buffer that its queues touch */
    raw_queue out;         /* baselines leave by one queue */
    raw_queue in;          /* and enter by another, as between two cards */
    raw_queue check;       /* separate, so that checks warm no timed queue */
} bench_device;

/* Close it even after a failure. */
ferry_status bench_device_open(bench_device *self, ferry_context *context, ferry_device *device);
/* Likewise, in the context of FERRY_BUFFER_SINGLE_DEVICE. */
ferry_status bench_device_open_single(bench_device *self, ferry_context *context,
                                      ferry_device *device);
void bench_device_close(bench_device *self);

static inline bool bench_device_is_host(const bench_device *self)
{
    return self->info.api == FERRY_API_HOST;
}

#endif
