#include "layout/copy_desc.h"

#include <stdlib.h>

static const char *const side_names[2] = {[SIDE_SRC] = "source", [SIDE_DST] = "destination"};

static ferry_status check_range(const ferry_buffer *buffer, size_t offset, size_t size, side which)
{
    if (size > SIZE_MAX - offset)
        return fail(FERRY_INVALID, "the %s range overflows: %zu bytes at offset %zu",
                    side_names[which], size, offset);
    if (offset + size > buffer->size)
        return fail(FERRY_INVALID,
                    "the %s range is past the end: %zu bytes at offset %zu, in a buffer of %zu",
                    side_names[which], size, offset, buffer->size);
    return FERRY_OK;
}

static cargo copy_desc_between(ferry_buffer *dst, ferry_buffer *src)
{
    return (cargo){
        .dst = dst, .src = src, .desc = {.dst = &dst->memory.view, .src = &src->memory.view}};
}

void copy_desc_free(cargo *load)
{
    if (load->desc.layout)
        free(load->desc.layout->blocks);
    free(load->desc.layout);
    free(load->sorted);
    load->desc.layout = NULL;
    load->sorted = NULL;
}

void copy_desc_hold(const cargo *load)
{
    buffer_hold(load->dst);
    buffer_hold(load->src);
}

void copy_desc_drop(cargo *load)
{
    copy_desc_free(load);
    buffer_drop(load->dst);
    buffer_drop(load->src);
}

/* `extent` is from a side's first byte to past its last. */
static ferry_status set_side(cargo *load, side which, size_t offset, size_t extent)
{
    TRY(check_range(which == SIDE_SRC ? load->src : load->dst, offset, extent, which));
    *(which == SIDE_SRC ? &load->desc.src_offset : &load->desc.dst_offset) = offset;
    load->bounds[which][0] = offset;
    load->bounds[which][1] = offset + extent;
    return FERRY_OK;
}

static ferry_status hand_out(cargo *load, cargo *out)
{
    if (copy_desc_writes_into(load, load, SIDE_SRC)) {
        copy_desc_free(load);
        return fail(FERRY_INVALID, "the source and destination ranges overlap");
    }
    *out = *load;
    return FERRY_OK;
}

ferry_status copy_desc_of_range(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                                size_t src_offset, size_t size, cargo *out)
{
    TRY(check_buffers(dst, src));
    cargo load = copy_desc_between(dst, src);
    load.desc.size = size;
    TRY(set_side(&load, SIDE_DST, dst_offset, size));
    TRY(set_side(&load, SIDE_SRC, src_offset, size));
    return hand_out(&load, out);
}

static bool extend(size_t *extent, size_t count, size_t pitch)
{
    size_t more;
    return !__builtin_mul_overflow(count - 1, pitch, &more) &&
           !__builtin_add_overflow(*extent, more, extent);
}

/* Sets a side's pitches, and gives its extent. */
static ferry_status measure_side(copy_layout *layout, side which, const ferry_strides *given,
                                 size_t *out)
{
    size_t extent = layout->row_bytes;
    size_t row_pitch = given->row_pitch ? given->row_pitch : extent;
    size_t slice_pitch = given->slice_pitch;
    if (row_pitch < extent)
        return fail(FERRY_INVALID, "the %s row pitch, %zu, is smaller than a row of %zu bytes",
                    side_names[which], row_pitch, extent);
    bool fits = extend(&extent, layout->rows, row_pitch);
    if (fits && slice_pitch && slice_pitch < extent)
        return fail(FERRY_INVALID, "the %s slice pitch, %zu, is smaller than a slice of %zu bytes",
                    side_names[which], slice_pitch, extent);
    if (fits && !slice_pitch && layout->slices > 1)
        fits = !__builtin_mul_overflow(layout->rows, row_pitch, &slice_pitch);
    if (!fits || !extend(&extent, layout->slices, slice_pitch))
        return fail(FERRY_INVALID, "the %s region's size overflows", side_names[which]);
    layout->row_pitch[which] = row_pitch;
    layout->slice_pitch[which] = slice_pitch;
    *out = extent;
    return FERRY_OK;
}

static ferry_status set_strides(cargo *load, copy_layout *layout, side which,
                                const ferry_strides *given)
{
    size_t extent;
    TRY(measure_side(layout, which, given, &extent));
    return set_side(load, which, given->offset, extent);
}

ferry_status read_region(const ferry_region *given, ferry_region *known)
{
    TRY(check_given(given, "the region"));
    return read_options(given, known, sizeof *known, "ferry_region");
}

ferry_status region_reach(const ferry_region *known, side which, size_t *reach)
{
    const ferry_strides *given = which == SIDE_SRC ? &known->src : &known->dst;
    copy_layout layout = {
        .row_bytes = known->row_bytes, .rows = known->rows, .slices = known->slices};
    size_t extent = 0;
    if (known->row_bytes && known->rows && known->slices)
        TRY(measure_side(&layout, which, given, &extent));
    if (extent > SIZE_MAX - given->offset)
        return fail(FERRY_INVALID, "the %s region's size overflows", side_names[which]);
    *reach = given->offset + extent;
    return FERRY_OK;
}

/* Fewer dimensions mean longer runs and fewer driver calls. */
static void simplify(copy_layout *layout)
{
    size_t *row = layout->row_pitch;
    size_t *slice = layout->slice_pitch;
    if (layout->rows == 1 || (row[0] == layout->row_bytes && row[1] == layout->row_bytes)) {
        layout->row_bytes *= layout->rows;
        layout->rows = layout->slices;
        layout->slices = 1;
        row[0] = layout->rows > 1 ? slice[0] : layout->row_bytes;
        row[1] = layout->rows > 1 ? slice[1] : layout->row_bytes;
    } else if (slice[0] == layout->rows * row[0] && slice[1] == layout->rows * row[1]) {
        layout->rows *= layout->slices;
        layout->slices = 1;
    }
    layout->mean_run = layout->row_bytes;
}

static bool lies_in_words(const copy_desc *desc, const copy_layout *layout)
{
    size_t bits = (desc->src->address + desc->src_offset) |
                  (desc->dst->address + desc->dst_offset) | layout->row_bytes;
    for (side each = SIDE_SRC; each <= SIDE_DST; each++)
        bits |= layout->row_pitch[each] | layout->slice_pitch[each];
    for (size_t i = 0; i < layout->block_count; i++)
        bits |= layout->blocks[i].start | layout->blocks[i].src | layout->blocks[i].dst;
    return bits % 4 == 0;
}

/* A payload that is one run on both sides needs no shape. */
static ferry_status set_layout(cargo *load, copy_layout *layout)
{
    if (!layout->scattered[SIDE_SRC] && !layout->scattered[SIDE_DST]) {
        free(layout->blocks);
        return FERRY_OK;
    }
    load->desc.layout = malloc(sizeof *layout);
    if (!load->desc.layout) {
        free(layout->blocks);
        return fail(FERRY_NO_MEMORY, "no memory to describe the copy");
    }
    layout->in_words = lies_in_words(&load->desc, layout);
    *load->desc.layout = *layout;
    return FERRY_OK;
}

ferry_status copy_desc_of_region(ferry_buffer *dst, ferry_buffer *src, const ferry_region *region,
                                 cargo *out)
{
    ferry_region known;
    TRY(check_buffers(dst, src));
    TRY(read_region(region, &known));
    if (!known.row_bytes || !known.rows || !known.slices)
        return copy_desc_of_range(dst, known.dst.offset, src, known.src.offset, 0, out);

    cargo load = copy_desc_between(dst, src);
    copy_layout layout = {.row_bytes = known.row_bytes, .rows = known.rows, .slices = known.slices};
    TRY(set_strides(&load, &layout, SIDE_DST, &known.dst));
    TRY(set_strides(&load, &layout, SIDE_SRC, &known.src));
    load.desc.size = known.row_bytes * known.rows * known.slices;
    simplify(&layout);
    for (side each = SIDE_SRC; each <= SIDE_DST; each++)
        layout.scattered[each] = load.bounds[each][1] - load.bounds[each][0] > load.desc.size;
    TRY(set_layout(&load, &layout));
    return hand_out(&load, out);
}

static void widen(size_t bounds[2], size_t offset, size_t size)
{
    bounds[0] = min_size(bounds[0], offset);
    bounds[1] = max_size(bounds[1], offset + size);
}

/* Checks each block, and sorts the destinations to show that none overlaps another. */
static ferry_status check_blocks(cargo *load, const ferry_block *blocks, size_t count)
{
    load->bounds[SIDE_SRC][0] = load->bounds[SIDE_DST][0] = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        const ferry_block *each = &blocks[i];
        if (check_range(load->dst, each->dst_offset, each->size, SIDE_DST) != FERRY_OK ||
            check_range(load->src, each->src_offset, each->size, SIDE_SRC) != FERRY_OK)
            return fail(FERRY_INVALID, "block %zu: %s", i, error_text());
        if (each->size == 0)
            continue;
        widen(load->bounds[SIDE_SRC], each->src_offset, each->size);
        widen(load->bounds[SIDE_DST], each->dst_offset, each->size);
        load->sorted[load->sorted_count++] =
            (span){each->dst_offset, each->dst_offset + each->size, i};
    }
    TRY(spans_sort(&load->sorted, load->sorted_count, load->bounds[SIDE_DST][1]));
    for (size_t i = 1; i < load->sorted_count; i++) {
        const span *a = &load->sorted[i - 1];
        const span *b = &load->sorted[i];
        if (a->end > b->start)
            return fail(FERRY_INVALID, "the destinations of block %zu and block %zu overlap",
                        min_size(a->index, b->index), max_size(a->index, b->index));
    }
    return FERRY_OK;
}

static ferry_status check_sources(const cargo *load, const ferry_block *blocks, size_t count)
{
    const allocation *dst = load->desc.dst;
    const allocation *src = load->desc.src;
    if (dst->space != src->space || dst->address >= src->address + src->size ||
        src->address >= dst->address + dst->size)
        return FERRY_OK;
    for (size_t i = 0, writer; i < count; i++) {
        uintptr_t start = src->address + blocks[i].src_offset;
        if (blocks[i].size && copy_desc_block_within(load, start, start + blocks[i].size, &writer))
            return fail(FERRY_INVALID,
                        "the source of block %zu and the destination of block %zu overlap", i,
                        writer);
    }
    return FERRY_OK;
}

/* Blocks that continue each other on both sides become one. */
static void join_blocks(const ferry_block *blocks, size_t count, copy_layout *layout, size_t *total)
{
    size_t ends[2] = {0};
    for (size_t i = 0; i < count; i++) {
        const ferry_block *each = &blocks[i];
        if (each->size == 0)
            continue;
        bool src_jumps = *total && each->src_offset != ends[SIDE_SRC];
        bool dst_jumps = *total && each->dst_offset != ends[SIDE_DST];
        if (!*total || src_jumps || dst_jumps)
            layout->blocks[layout->block_count++] =
                (pack_block){*total, each->src_offset, each->dst_offset};
        layout->scattered[SIDE_SRC] |= src_jumps;
        layout->scattered[SIDE_DST] |= dst_jumps;
        ends[SIDE_SRC] = each->src_offset + each->size;
        ends[SIDE_DST] = each->dst_offset + each->size;
        *total += each->size;
    }
    layout->blocks[layout->block_count] = (pack_block){.start = *total};
}

static ferry_status describe_blocks(cargo *load, const ferry_block *blocks, size_t count)
{
    static _Atomic uint64_t lists_made = ZEROED_TABLE;
    TRY(check_blocks(load, blocks, count));
    TRY(check_sources(load, blocks, count));
    copy_layout layout = {.blocks = malloc((count + 1) * sizeof(pack_block)), .id = ++lists_made};
    if (!layout.blocks)
        return fail(FERRY_NO_MEMORY, "no memory for a list of %zu blocks", count);
    join_blocks(blocks, count, &layout, &load->desc.size);
    if (layout.block_count) {
        layout.mean_run = load->desc.size / layout.block_count;
        load->desc.src_offset = layout.scattered[SIDE_SRC] ? 0 : layout.blocks[0].src;
        load->desc.dst_offset = layout.scattered[SIDE_DST] ? 0 : layout.blocks[0].dst;
    }
    return set_layout(load, &layout);
}

ferry_status copy_desc_of_blocks(ferry_buffer *dst, ferry_buffer *src, const ferry_block *blocks,
                                 size_t count, cargo *out)
{
    TRY(check_buffers(dst, src));
    if (count > 0)
        TRY(check_given(blocks, "the list of blocks"));
    if (count > FERRY_MAX_BLOCKS)
        return fail(FERRY_INVALID, "a list of %zu blocks is longer than the most, %zu", count,
                    FERRY_MAX_BLOCKS);
    cargo load = copy_desc_between(dst, src);
    load.sorted = malloc((count + 1) * sizeof *load.sorted);
    ferry_status status = load.sorted
                              ? describe_blocks(&load, blocks, count)
                              : fail(FERRY_NO_MEMORY, "no memory for a list of %zu blocks", count);
    if (status != FERRY_OK) {
        copy_desc_free(&load);
        return status;
    }
    *out = load;
    return FERRY_OK;
}
