/* What an expert would write in place of ferry_copy(), on the raw drivers. */
#ifndef FERRY_TOOL_BENCH_BASELINES_H
#define FERRY_TOOL_BENCH_BASELINES_H

#include "tool/bench/bench_buffers.h"
#include "tool/bench/pinned.h"

#define BASELINE_D2H "d2h"
#define BASELINE_H2D "h2d"
#define BASELINE_MALLOC "malloc"
#define BASELINE_PINNED "pinned"
#define BASELINE_PIPELINE "pipeline"
#define BASELINE_ZERO_COPY "zero-copy"
#define BASELINE_BEST "best-hand-tuned"
#define BASELINE_DRIVER "driver"
#define BASELINE_UNCOMPRESSED "uncompressed"

/* The state that all baselines share. Start it zeroed, except for `buffers`. */
typedef struct baselines {
    bench_buffers *buffers;
    unsigned char *pageable;
    pinned staging; /* as large as the copy; rings use its start */
    checker staging_checker;
    pinned flags;
    void *mapped_staging[2], *mapped_flags[2]; /* as the writer and the reader address them */
    uint64_t token;
    bool enabled_peer_access; /* here, and not by the library */
} baselines;

/* Adds the copy that most programs make: through malloc memory, or one call with a host end. */
ferry_status baselines_add_naive(baselines *self, timer *comparison);

/* Adds every baseline that the pair has, spending about `seconds` on each sweep. */
ferry_status baselines_add_all(baselines *self, double seconds, timer *comparison);

void baselines_close(baselines *self);

/* Each adds the variants of its parameter sweep to `sweep`. Both need `staging`. */
ferry_status pipeline_add_variants(baselines *self, timer *sweep);
ferry_status zero_copy_add_variants(baselines *self, timer *sweep);

#endif
