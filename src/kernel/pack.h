/*
 * The kernel that gathers and scatters. A payload is the rows of a region, or the blocks of a list,
 * laid end to end. ferry_pack moves `size` bytes of it, from PACK_BEGIN on. A side that is not
 * strided holds just those bytes, at its offset.
 */
#ifndef FERRY_KERNEL_PACK_H
#define FERRY_KERNEL_PACK_H

/* kernel_args.word */
#define PACK_BEGIN 0
#define PACK_STRIDED 1  /* PACK_SRC, PACK_DST or both */
#define PACK_TILE 2     /* payload bytes that a subgroup takes at a time */
#define PACK_SUBGROUP 3 /* work-items that share a tile */
#define PACK_BLOCKS 4   /* entries at aux, not counting the last; 0 for a region */
#define PACK_ROW_BYTES 5
#define PACK_ROWS 6
#define PACK_SRC_ROW_PITCH 7
#define PACK_SRC_SLICE_PITCH 8
#define PACK_DST_ROW_PITCH 9
#define PACK_DST_SLICE_PITCH 10

#define PACK_SRC 1U
#define PACK_DST 2U

/* A block of a list. None is empty, and one more entry gives the payload's size as its start. */
typedef struct pack_block {
    u64 start; /* in the payload */
    u64 src, dst;
} pack_block;

/* The bytes from some place in the payload to the end of its row or block. */
typedef struct pack_run {
    u64 src, dst, size;
} pack_run;

HELPER u64 pack_block_at(GLOBAL const pack_block *blocks, u64 count, u64 position)
{
    u64 low = 0;
    u64 high = count;
    while (high - low > 1) {
        u64 middle = (low + high) / 2;
        if (blocks[middle].start <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

HELPER pack_run pack_block_run(GLOBAL const pack_block *block, u64 position)
{
    u64 into = position - block->start;
    pack_run run = {block->src + into, block->dst + into, block[1].start - position};
    return run;
}

/* A GPU divides 64-bit numbers in software. */
HELPER u64 pack_divide(u64 value, u64 by)
{
    return (value | by) >> 32 ? value / by : (u32)value / (u32)by;
}

HELPER pack_run pack_row_run(const kernel_args *args, u64 position)
{
    u64 row = pack_divide(position, args->word[PACK_ROW_BYTES]);
    u64 into = position - row * args->word[PACK_ROW_BYTES];
    u64 slice = pack_divide(row, args->word[PACK_ROWS]);
    row -= slice * args->word[PACK_ROWS];
    pack_run run = {
        slice * args->word[PACK_SRC_SLICE_PITCH] + row * args->word[PACK_SRC_ROW_PITCH] + into,
        slice * args->word[PACK_DST_SLICE_PITCH] + row * args->word[PACK_DST_ROW_PITCH] + into,
        args->word[PACK_ROW_BYTES] - into};
    return run;
}

#endif
