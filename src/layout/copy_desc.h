/* What a caller asks to have copied, checked and put into the engine's terms. */
#ifndef FERRY_LAYOUT_COPY_DESC_H
#define FERRY_LAYOUT_COPY_DESC_H

#include <gpuferry/region.h>

#include "engine/handle.h"
#include "engine/transfer.h"

/* A destination block, for finding overlaps. */
typedef struct span {
    size_t start, end;
    size_t index; /* in the caller's list */
} span;

typedef struct cargo {
    ferry_buffer *dst, *src;
    copy_desc desc;      /* its layout is the cargo's own */
    size_t bounds[2][2]; /* for each side, the first byte touched and the one past the last */
    span *sorted;        /* of a list: its destinations in order. Also the cargo's own */
    size_t sorted_count;
} cargo;

/* Each refuses a bad handle, a range outside its buffer and any overlap. None holds the buffers. */
ferry_status copy_desc_of_range(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                                size_t src_offset, size_t size, cargo *out);
ferry_status copy_desc_of_region(ferry_buffer *dst, ferry_buffer *src, const ferry_region *region,
                                 cargo *out);
ferry_status copy_desc_of_blocks(ferry_buffer *dst, ferry_buffer *src, const ferry_block *blocks,
                                 size_t count, cargo *out);
void copy_desc_free(cargo *load);

/* The caller's region, whatever its version, as this library's struct. */
ferry_status read_region(const ferry_region *given, ferry_region *known);

/* The least size of a buffer that holds one side of a region that read_region() gave. */
ferry_status region_reach(const ferry_region *known, side which, size_t *reach);

/* Holds its buffers; lets go of them and frees it. */
void copy_desc_hold(const cargo *load);
void copy_desc_drop(cargo *load);

/* overlap.c: whether `writer` writes any byte of one side of `other`, which may be itself. */
bool copy_desc_writes_into(const cargo *writer, const cargo *other, side which);

/* The caller's index of a block of the list `writer` that writes within these addresses, if any. */
bool copy_desc_block_within(const cargo *writer, uintptr_t start, uintptr_t end, size_t *index);

/* Orders spans by their starts, none of which is above `limit`. */
ferry_status spans_sort(span **spans, size_t count, size_t limit);

#endif
