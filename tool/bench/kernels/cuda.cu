/* The bench's CUDA module: the checks, and the zero-copy baseline's two kernels. */
#include "kernel/dialect.h"

#include "words.h"

#include "check.h"

/* Loads that each thread has in flight: reads over PCIe are bound by latency. */
#define DEPTH 4

HELPER void copy_tile(u8 *dst, const u8 *src, u64 start, const kernel_args &args)
{
    u64 left = args.size - start;
    u32 size = (u32)(left < args.word[WORD_TILE] ? left : args.word[WORD_TILE]);
    u128 *to = (u128 *)(dst + start);
    const u128 *from = (const u128 *)(src + start);
    u32 vectors = size / sizeof(u128);
    u32 i = ITEM;
    for (; i + (DEPTH - 1) * ITEMS < vectors; i += DEPTH * ITEMS) {
        u128 held[DEPTH];
#pragma unroll
        for (u32 k = 0; k < DEPTH; k++)
            held[k] = from[i + k * ITEMS];
#pragma unroll
        for (u32 k = 0; k < DEPTH; k++)
            to[i + k * ITEMS] = held[k];
    }
    for (; i < vectors; i += ITEMS)
        to[i] = from[i];
    for (u32 byte = vectors * sizeof(u128) + ITEM; byte < size; byte += ITEMS)
        dst[start + byte] = src[start + byte];
}

/* Device to mapped host memory, raising a flag in `aux` after each tile. It never waits. */
KERNEL(bench_writer)
{
    for (u64 tile = GROUP; tile * args.word[WORD_TILE] < args.size; tile += GROUPS) {
        copy_tile(dst, src + args.src_offset, tile * args.word[WORD_TILE], args);
        /* Fences are cumulative: one after the barrier covers the whole block's stores. */
        BARRIER();
        if (ITEM == 0) {
            SYSTEM_FENCE();
            FLAG_STORE(aux + tile * TILE_FLAG_BYTES, args.word[WORD_TOKEN]);
        }
    }
}

/* Mapped host memory to device, each tile once its flag is up. */
KERNEL(bench_reader)
{
    for (u64 tile = GROUP; tile * args.word[WORD_TILE] < args.size; tile += GROUPS) {
        if (ITEM == 0) {
            SPIN_UNTIL(FLAG_LOAD(aux + tile * TILE_FLAG_BYTES) == args.word[WORD_TOKEN]);
            SYSTEM_FENCE();
        }
        BARRIER();
        copy_tile(dst, src, tile * args.word[WORD_TILE], args);
    }
}
