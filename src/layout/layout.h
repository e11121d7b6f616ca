/* Where a payload's bytes lie when they are not one run on both sides. */
#ifndef FERRY_LAYOUT_LAYOUT_H
#define FERRY_LAYOUT_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "backend/backend.h"
#include "kernel/dialect.h"

#include "kernel/pack.h"

typedef enum side { SIDE_SRC, SIDE_DST } side;

/* A destination block of a list, for finding overlaps. */
typedef struct span {
    size_t start, end;
    size_t index; /* in the caller's list */
} span;

/* Lists are numbered from here, which leaves lower ids to other tables that kernels read. */
enum { FIRST_LIST_ID = 2 };

/* Offsets count from those of the copy_desc that has the layout. */
typedef struct copy_layout {
    bool scattered[2];   /* by side; false if that side holds the payload as one contiguous run */
    size_t bounds[2][2]; /* by side: the first byte touched in the buffer, and one past the last */
    size_t mean_run;
    bool in_words; /* every run starts and ends at a multiple of four bytes */

    /* A region. */
    size_t row_bytes, rows, slices;
    size_t row_pitch[2], slice_pitch[2];

    /* A list, if `block_count` is not 0. */
    pack_block *blocks;
    size_t block_count;
    span *sorted; /* the destinations in order of address */
    size_t sorted_count;
    uint64_t id; /* no other list has had it, so a device's copy of the blocks can be recognised */
} copy_layout;

/* Fills in the words of ferry_pack that describe the layout. */
void layout_describe(const copy_layout *layout, kernel_args *args);

/* Sets the groups, tile and subgroup of a launch on `at`, whose size is set. */
void layout_divide_work(const copy_layout *layout, const endpoint *at, launch *call);

pack_run layout_run_at(const copy_layout *layout, size_t position);

#endif
