/* The buffers that all variants of one contiguous copy share. */
#ifndef FERRY_TOOL_BENCH_BENCH_BUFFERS_H
#define FERRY_TOOL_BENCH_BENCH_BUFFERS_H

#include "tool/bench/timer.h"

typedef struct bench_buffers {
    /* Set by the caller. */
    bench_device *from, *to;
    size_t size;
    const unsigned char *payload; /* has PAYLOAD_SLACK bytes beyond `size` */
    bool pinned_host;             /* an end that is the host is pinned for the other */

    ferry_buffer *src, *dst; /* the source holds the payload with its slack */
    void *src_native, *dst_native;
    checker checker;
} bench_buffers;

/* Close it even after a failure. */
ferry_status bench_buffers_open(bench_buffers *self);
void bench_buffers_close(bench_buffers *self);

/* Allocates a buffer on `end`, in the kind of memory that the copy uses there. */
ferry_status bench_buffers_alloc(const bench_buffers *self, const bench_device *end,
                                 const bench_device *other, size_t size, ferry_buffer **buffer);

/*
 * Waits for the work that a failed baseline left queued. False if that work may still use the
 * buffers.
 */
bool bench_buffers_drain(const bench_buffers *self);

/* A variant that copies `src` to `dst`. `state` must start with a bench_buffers pointer. */
variant flat_variant(const char *name, variant_step *run, void *state);

#endif
