/* Needs system-scope fences, which OpenCL 1.2 lacks. The writer never waits for the reader. */
#ifndef __OPENCL_VERSION__
#include "kernel/zero_copy.h"
#include "kernel/move.h"

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
KERNEL(ferry_zero_copy_write)
{
    u64 tile = args.word[ZERO_COPY_TILE_SIZE];
    u64 count = args.word[ZERO_COPY_FLAG_BASE];
    for (u64 at = GROUP * tile; at < args.size; at += GROUPS * tile) {
        u64 size = args.size - at < tile ? args.size - at : tile;
        move_bytes(dst + args.dst_offset + at, src + args.src_offset + at, size, ITEM, ITEMS);
        if (!count)
            continue;
        count++;
        BARRIER();
        if (ITEM == 0) {
            SYSTEM_FENCE();
            FLAG_STORE((u64 *)(aux + args.aux_offset + (u64)GROUP * ZERO_COPY_FLAG_STRIDE), count);
        }
    }
}

KERNEL(ferry_zero_copy_read)
{
    u64 tile = args.word[ZERO_COPY_TILE_SIZE];
    u64 count = args.word[ZERO_COPY_FLAG_BASE];
    u64 seen = 0;
    for (u64 at = GROUP * tile; at < args.size; at += GROUPS * tile) {
        if (count) {
            count++;
            if (ITEM == 0 && seen < count) {
                u64 *flag = (u64 *)(aux + args.aux_offset + (u64)GROUP * ZERO_COPY_FLAG_STRIDE);
                u64 *aborted = (u64 *)(aux + args.aux_offset + ZERO_COPY_ABORT_OFFSET);
                u32 polls = 0;
                SPIN_UNTIL((seen = FLAG_LOAD(flag)) >= count ||
                           (EVERY_SO_OFTEN(++polls) && FLAG_LOAD(aborted)));
                SYSTEM_FENCE();
            }
            BARRIER();
        }
        u64 size = args.size - at < tile ? args.size - at : tile;
        move_bytes(dst + args.dst_offset + at, src + args.src_offset + at, size, ITEM, ITEMS);
    }
}
#endif
