/* Regions and lists by the drivers' own calls: packed into pinned memory, and unpacked from it. */
#ifndef FERRY_TOOL_BENCH_PIECEWISE_H
#define FERRY_TOOL_BENCH_PIECEWISE_H

#include "tool/bench/batch.h"
#include "tool/bench/layout_buffers.h"
#include "tool/bench/pinned.h"

#define BASELINE_2D "driver-2d"
#define BASELINE_2D_PIPELINED "driver-2d-pipelined"
#define BASELINE_CALL_EACH "call-each"
#define BASELINE_BATCH "batch"

/* Start it zeroed, except for `buffers`. */
typedef struct piecewise {
    layout_buffers *buffers;
    void *src_native;
    pinned staging;
    batch batch;
} piecewise;

/* Adds the baselines that the pair and the layout have: none where an end is the host. */
ferry_status piecewise_add_all(piecewise *self, double seconds, timer *comparison);
void piecewise_close(piecewise *self);

#endif
