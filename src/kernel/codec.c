#ifndef __OPENCL_VERSION__
#include "kernel/codec_tile.h"
#endif

#define DIRECTORY_AT 16U
#define TILES_AT(tiles) (DIRECTORY_AT + ROUND_16(4 * (tiles)))

/* The encoder's counter holds tiles placed and bytes used, so that one atomic step tells both. */
#define ONE_TILE (1U << 20)

/*
 * Gives the tile's directory entry. Whoever places the last tile completes the chunk's header.
 * Even if the counter is damaged, the tile stays within the `room` bytes that all tiles have.
 */
/* NOLINTNEXTLINE(readability-non-const-parameter): the atomic addition writes `counter`. */
HELPER u32 place_tile(GLOBAL u8 *chunk, GLOBAL u32 *counter, u32 tiles, u32 room, u32 coded_size,
                      u32 raw_size)
{
    u32 raw = coded_size >= raw_size;
    u32 size = ROUND_16(raw ? raw_size : coded_size);
    u32 before = GLOBAL_ADD(counter, ONE_TILE + size / 16);
    u32 used = before % ONE_TILE * 16;
    u32 offset = TILES_AT(tiles) + (used < room - size ? used : room - size);
    if (before / ONE_TILE == tiles - 1) {
        u32 header[4] = {offset + size, 0, 0, 0};
        store_words(chunk, header);
        (void)GLOBAL_ADD(counter, 0 - (before + ONE_TILE + size / 16));
    }
    return offset + (raw ? CODEC_RAW : 0);
}

HELPER u32 tile_size(u64 chunk_size, u32 tile, u32 type)
{
    u64 left = chunk_size - (u64)tile * CODEC_TILE_BYTES(type);
    return left < CODEC_TILE_BYTES(type) ? (u32)left : CODEC_TILE_BYTES(type);
}

KERNEL(ferry_encode)
{
    SHARED workspace w;
    if (args.size == 0)
        return;
    u32 type = (u32)args.word[CODEC_TYPE];
    u32 size = tile_size(args.size, GROUP, type);
    u32 strands = size == CODEC_TILE_BYTES(type) ? CODEC_STRANDS : 0;
    GLOBAL const u8 *tile = src + args.src_offset + (u64)GROUP * CODEC_TILE_BYTES(type);
    GLOBAL u8 *chunk = dst + args.dst_offset;

    u32 coded_size = measure_tile(&w, tile, strands, type);
    if (ITEM == 0) {
        w.entry = place_tile(chunk, (GLOBAL u32 *)(aux + args.aux_offset), GROUPS,
                             ROUND_16((u32)args.size), strands ? coded_size : size, size);
        ((GLOBAL u32 *)(chunk + DIRECTORY_AT))[GROUP] = w.entry;
    }
    BARRIER();

    GLOBAL u8 *coded = chunk + (w.entry & ~15U);
    if (GROUP == 0)
        pad_with_zeros(chunk + DIRECTORY_AT, 4 * GROUPS);
    if (w.entry & CODEC_RAW) {
        move_bytes(coded, tile, size, ITEM, ITEMS);
        pad_with_zeros(coded, size);
        return;
    }
    encode_tile(&w, coded, tile, type);
}

KERNEL(ferry_decode)
{
    SHARED workspace w;
    u32 type = (u32)args.word[CODEC_TYPE];
    u32 size = tile_size(args.size, GROUP, type);
    u32 wire_size = (u32)args.word[CODEC_WIRE_SIZE];
    GLOBAL u8 *tile = dst + args.dst_offset + (u64)GROUP * CODEC_TILE_BYTES(type);
    GLOBAL const u8 *chunk = src + args.src_offset;

    /* A tile that the bytes do not hold is left unwritten. */
    u32 entry =
        wire_size >= TILES_AT(GROUPS) ? ((GLOBAL const u32 *)(chunk + DIRECTORY_AT))[GROUP] : ~0U;
    u32 offset = (entry & ~15U) < wire_size ? entry & ~15U : wire_size;
    u32 available = wire_size - offset;
    GLOBAL const u8 *coded = chunk + offset;
    if (entry & CODEC_RAW && available >= size)
        move_bytes(tile, coded, size, ITEM, ITEMS);
    decode_tile(&w, tile, coded, available, !(entry & CODEC_RAW) && size == CODEC_TILE_BYTES(type),
                type);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
KERNEL(ferry_move_excess)
{
    if (args.size == 0)
        return;
    u64 budget = args.word[CODEC_BUDGET];
    u64 stated = *(GLOBAL const u32 *)(aux + args.aux_offset);
    u64 size = stated < args.size ? stated : args.size;
    if (GROUP == 0 && ITEM == 0 && args.word[CODEC_TALLY]) {
        GLOBAL u64 *tally = (GLOBAL u64 *)(dst + args.word[CODEC_TALLY]);
        *tally = size > budget ? size : budget;
    }
    for (u64 at = budget + (u64)GROUP * CODEC_EXCESS_TILE; at < size;
         at += (u64)GROUPS * CODEC_EXCESS_TILE)
        move_bytes(dst + args.dst_offset + at, src + args.src_offset + at,
                   size - at < CODEC_EXCESS_TILE ? size - at : CODEC_EXCESS_TILE, ITEM, ITEMS);
}
