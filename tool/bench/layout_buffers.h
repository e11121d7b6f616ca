/*
 * The buffers that all variants of one region or list share. A prepared transfer cannot change
 * its offsets, so the bytes move instead: the source is refilled at a new shift before each run.
 */
#ifndef FERRY_TOOL_BENCH_LAYOUT_BUFFERS_H
#define FERRY_TOOL_BENCH_LAYOUT_BUFFERS_H

#include "tool/bench/bench_buffers.h"
#include "tool/bench/bench_layout.h"

typedef struct layout_buffers {
    bench_buffers *flat; /* set by the caller: open, and as large as the layout's span */
    bench_layout layout;
    ferry_buffer *src; /* refilled from flat->src */
} layout_buffers;

/* Also makes the checker of `flat` expect this layout. Close it even after a failure. */
ferry_status layout_buffers_open(layout_buffers *self, const layout_spec *spec);
void layout_buffers_close(layout_buffers *self);

/* A variant that copies the layout, ignoring the shift. `state` starts with a layout_buffers *. */
variant layout_variant(const char *name, variant_step *run, void *state);

#endif
