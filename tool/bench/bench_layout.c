#include "tool/bench/bench_layout.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "tool/bench/kernels/words.h"

enum { CELLS_PER_BLOCK = 2 };

static ferry_status check_span(const layout_spec *spec)
{
    size_t span;
    if (spec->cells >= CELL_UNTOUCHED || __builtin_mul_overflow(spec->cells, spec->pitch, &span))
        return fail(FERRY_INVALID, "%s is too large", spec->name);
    return FERRY_OK;
}

ferry_status layout_spec_of_region(size_t row_bytes, size_t rows, size_t slices, size_t pitch,
                                   layout_spec *spec)
{
    if (pitch < row_bytes)
        return fail(FERRY_INVALID, "a pitch of %zu is smaller than a row of %zu bytes", pitch,
                    row_bytes);
    *spec = (layout_spec){SPEC_REGION, row_bytes, .slices = slices, .pitch = pitch};
    snprintf(spec->name, sizeof spec->name, "region %zux%zux%zu:%zu", row_bytes, rows, slices,
             pitch);
    if (__builtin_mul_overflow(rows, slices, &spec->pieces))
        spec->pieces = SIZE_MAX;
    spec->cells = spec->pieces;
    return check_span(spec);
}

ferry_status layout_spec_of_blocks(size_t count, size_t size, layout_spec *spec)
{
    if (count > FERRY_MAX_BLOCKS)
        return fail(FERRY_INVALID, "a list takes at most %zu blocks", FERRY_MAX_BLOCKS);
    *spec =
        (layout_spec){SPEC_BLOCKS, size, count, .pitch = size, .cells = CELLS_PER_BLOCK * count};
    snprintf(spec->name, sizeof spec->name, "blocks %zux%zu", count, size);
    return check_span(spec);
}

static void shuffle(uint32_t *cells, size_t count, unsigned short seed[3])
{
    for (size_t i = count - 1; i > 0; i--) {
        size_t other = (size_t)nrand48(seed) % (i + 1);
        uint32_t held = cells[i];
        cells[i] = cells[other];
        cells[other] = held;
    }
}

/* `sources` counts up from 0 on entry, and is the layout's map on return. */
static void scatter(bench_layout *self, uint32_t *sources)
{
    const layout_spec *spec = &self->spec;
    unsigned short seed[3] = {1, 2, 3};
    shuffle(sources, spec->cells, seed);
    for (size_t i = 0; i < spec->pieces; i++)
        self->blocks[i] =
            (ferry_block){.src_offset = sources[i] * spec->pitch, .size = spec->pitch};
    shuffle(sources, spec->cells, seed);
    for (size_t i = 0; i < spec->pieces; i++)
        self->blocks[i].dst_offset = sources[i] * spec->pitch;

    for (size_t i = 0; i < spec->cells; i++)
        sources[i] = CELL_UNTOUCHED;
    for (size_t i = 0; i < spec->pieces; i++)
        sources[self->blocks[i].dst_offset / spec->pitch] =
            (uint32_t)(self->blocks[i].src_offset / spec->pitch);
}

ferry_status bench_layout_open(bench_layout *self, const layout_spec *spec)
{
    uint32_t *sources = calloc(spec->cells, sizeof *sources);
    *self = (bench_layout){.spec = *spec, .map = {spec->pitch, spec->piece_bytes, sources}};
    if (spec->kind == SPEC_BLOCKS)
        self->blocks = calloc(spec->pieces, sizeof *self->blocks);
    if (!sources || (spec->kind == SPEC_BLOCKS && !self->blocks))
        return fail(FERRY_NO_MEMORY, "no host memory for %s", spec->name);
    for (size_t i = 0; i < spec->cells; i++)
        sources[i] = (uint32_t)i;
    if (self->blocks) {
        scatter(self, sources);
        return FERRY_OK;
    }
    size_t rows = spec->pieces / spec->slices;
    ferry_strides strides = {.row_pitch = spec->pitch, .slice_pitch = rows * spec->pitch};
    self->region = (ferry_region){sizeof self->region, spec->piece_bytes, rows,
                                  spec->slices,        strides,           strides};
    return FERRY_OK;
}

void bench_layout_close(bench_layout *self)
{
    free(self->map.sources);
    free(self->blocks);
}
