#include <stdlib.h>

#include "base/error.h"
#include "layout/overlap.h"

enum { RADIX_BITS = 8, RADIX = 1 << RADIX_BITS };

static void sort_by_digit(span *to, const span *from, size_t count, unsigned shift)
{
    size_t next[RADIX + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[(from[i].start >> shift) % RADIX + 1]++;
    for (size_t digit = 1; digit < RADIX; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[next[(from[i].start >> shift) % RADIX]++] = from[i];
}

/* A radix sort: with qsort, checking a list would take a tenth as long as copying it. */
ferry_status spans_sort(span **spans, size_t count, size_t limit)
{
    size_t all_bits = 0;
    bool in_order = true;
    for (size_t i = 0; i < count; i++) {
        all_bits |= (*spans)[i].start;
        in_order = in_order && (i == 0 || (*spans)[i - 1].start <= (*spans)[i].start);
    }
    if (in_order)
        return FERRY_OK;
    span *other = malloc(count * sizeof *other);
    if (!other)
        return fail(FERRY_NO_MEMORY, "no memory to check a list of %zu blocks", count);
    for (unsigned shift = (unsigned)__builtin_ctzl(all_bits); shift < 64 && limit >> shift;
         shift += RADIX_BITS) {
        sort_by_digit(other, *spans, count, shift);
        span *sorted = other;
        other = *spans;
        *spans = sorted;
    }
    free(other);
    return FERRY_OK;
}

static uintptr_t first_address(const copy_desc *desc, side which)
{
    return copy_desc_memory(desc, which)->address +
           (desc->layout ? desc->layout->bounds[which][0] : copy_desc_offset(desc, which));
}

static uintptr_t end_address(const copy_desc *desc, side which)
{
    return desc->layout ? copy_desc_memory(desc, which)->address + desc->layout->bounds[which][1]
                        : first_address(desc, which) + desc->size;
}

bool copy_desc_block_within(const copy_desc *writer, uintptr_t start, uintptr_t end, size_t *index)
{
    uintptr_t base = writer->dst->address;
    size_t low = 0;
    size_t high = writer->layout->sorted_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (base + writer->layout->sorted[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == writer->layout->sorted_count || base + writer->layout->sorted[low].start >= end)
        return false;
    *index = writer->layout->sorted[low].index;
    return true;
}

static const copy_layout *scatter_of(const copy_desc *desc, side which)
{
    return copy_desc_is_scattered(desc, which) ? desc->layout : NULL;
}

/* The first byte of the region at or after `offset`, which is within its bounds. */
static size_t next_written(const copy_layout *layout, size_t offset)
{
    size_t slice_pitch = layout->slice_pitch[SIDE_DST];
    size_t row_pitch = layout->row_pitch[SIDE_DST];
    size_t slice_start = layout->slices > 1 ? offset - offset % slice_pitch : 0;
    size_t row = (offset - slice_start) / row_pitch;
    if (row < layout->rows && (offset - slice_start) % row_pitch < layout->row_bytes)
        return offset;
    return slice_start + (row + 1 < layout->rows ? (row + 1) * row_pitch : slice_pitch);
}

static bool writes_within(const copy_desc *writer, uintptr_t start, uintptr_t end)
{
    uintptr_t first = first_address(writer, SIDE_DST);
    uintptr_t last = end_address(writer, SIDE_DST);
    const copy_layout *layout = scatter_of(writer, SIDE_DST);
    size_t index;
    if (end <= first || start >= last)
        return false;
    if (!layout)
        return true;
    if (layout->block_count)
        return copy_desc_block_within(writer, start, end, &index);
    return start <= first || first + next_written(layout, start - first) < end;
}

/* Modulo `pitch`, a region may cover only one stretch. Gives its width, or 0 if it does not. */
static size_t width_modulo(const copy_layout *layout, side which, size_t pitch)
{
    size_t width = layout->row_bytes;
    if (layout->row_pitch[which] % pitch != 0)
        width += (layout->rows - 1) * layout->row_pitch[which];
    if (layout->slices > 1 && layout->slice_pitch[which] % pitch != 0)
        return 0;
    return width < pitch ? width : 0;
}

/* Settles the common case, faces of one grid, without a look at every row. */
static bool apart_modulo(const copy_desc *writer, const copy_desc *other, side which, size_t pitch)
{
    size_t written = pitch ? width_modulo(writer->layout, SIDE_DST, pitch) : 0;
    size_t touched = pitch ? width_modulo(other->layout, which, pitch) : 0;
    if (!written || !touched)
        return false;
    size_t from = (first_address(writer, SIDE_DST)) % pitch;
    size_t to = (first_address(other, which)) % pitch;
    size_t distance = to >= from ? to - from : pitch - (from - to);
    return distance >= written && touched <= pitch - distance;
}

bool copy_desc_writes_into(const copy_desc *writer, const copy_desc *other, side which)
{
    const allocation *memory = copy_desc_memory(other, which);
    if (!writer->size || !other->size || writer->dst->space != memory->space ||
        !writes_within(writer, first_address(other, which), end_address(other, which)))
        return false;
    const copy_layout *written = scatter_of(writer, SIDE_DST);
    const copy_layout *touched = scatter_of(other, which);
    if (!touched)
        return true;
    if (written && !written->block_count && !touched->block_count &&
        (apart_modulo(writer, other, which, written->row_pitch[SIDE_DST]) ||
         apart_modulo(writer, other, which, written->slice_pitch[SIDE_DST])))
        return false;

    uintptr_t base = memory->address + copy_desc_offset(other, which);
    for (size_t position = 0; position < other->size;) {
        pack_run run = layout_run_at(touched, position);
        uintptr_t start = base + (which == SIDE_SRC ? run.src : run.dst);
        if (writes_within(writer, start, start + run.size))
            return true;
        position += run.size;
    }
    return false;
}
