/* What a strided or scattered copy moves, in a form that checks and baselines share. */
#ifndef FERRY_TOOL_BENCH_SHAPE_H
#define FERRY_TOOL_BENCH_SHAPE_H

#include <gpuferry/region.h>

#include "tool/bench/checker.h"

typedef enum shape_kind { SHAPE_FLAT, SHAPE_REGION, SHAPE_BLOCKS } shape_kind;

/* Both buffers are cut into cells of `pitch` bytes, and a piece is the start of a cell. */
typedef struct shape_spec {
    shape_kind kind;
    size_t piece_bytes;
    size_t pieces; /* rows of all slices, or blocks */
    size_t slices;
    size_t pitch;
    size_t cells;
    char name[96];
} shape_spec;

/* These refuse what no buffer could hold. No count may be 0. */
ferry_status shape_of_region(size_t row_bytes, size_t rows, size_t slices, size_t pitch,
                             shape_spec *spec);
ferry_status shape_of_blocks(size_t count, size_t size, shape_spec *spec);

static inline size_t shape_bytes(const shape_spec *spec)
{
    return spec->pieces * spec->piece_bytes;
}

/* The size of each buffer. */
static inline size_t shape_span(const shape_spec *spec)
{
    return spec->cells * spec->pitch;
}

typedef struct shape {
    shape_spec spec;
    ferry_region region;
    ferry_block *blocks; /* NULL for a region */
    cell_map map;
} shape;

/* Blocks get distinct places on each side, the same in every run. Close it even after a failure. */
ferry_status shape_open(shape *self, const shape_spec *spec);
void shape_close(shape *self);

#endif
