/* What a strided or scattered copy moves, in a form that checks and baselines share. */
#ifndef FERRY_TOOL_BENCH_BENCH_LAYOUT_H
#define FERRY_TOOL_BENCH_BENCH_LAYOUT_H

#include <gpuferry/region.h>

#include "tool/bench/checker.h"

typedef enum layout_spec_kind { SPEC_FLAT, SPEC_REGION, SPEC_BLOCKS } layout_spec_kind;

/* Both buffers are cut into cells of `pitch` bytes, and a piece is the start of a cell. */
typedef struct layout_spec {
    layout_spec_kind kind;
    size_t piece_bytes;
    size_t pieces; /* rows of all slices, or blocks */
    size_t slices;
    size_t pitch;
    size_t cells;
    char name[96];
} layout_spec;

/* These refuse what no buffer could hold. No count may be 0. */
ferry_status layout_spec_of_region(size_t row_bytes, size_t rows, size_t slices, size_t pitch,
                                   layout_spec *spec);
ferry_status layout_spec_of_blocks(size_t count, size_t size, layout_spec *spec);

static inline size_t layout_spec_bytes(const layout_spec *spec)
{
    return spec->pieces * spec->piece_bytes;
}

/* The size of each buffer. */
static inline size_t layout_spec_span(const layout_spec *spec)
{
    return spec->cells * spec->pitch;
}

typedef struct bench_layout {
    layout_spec spec;
    ferry_region region;
    ferry_block *blocks; /* NULL for a region */
    cell_map map;
} bench_layout;

/* Blocks get distinct places on each side, the same in every run. Close it even after a failure. */
ferry_status bench_layout_open(bench_layout *self, const layout_spec *spec);
void bench_layout_close(bench_layout *self);

#endif
