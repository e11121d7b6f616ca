/* Poisoning and comparing `dst` against the reference in `src`, for CUDA and OpenCL. */

KERNEL(bench_poison)
{
    u64 start = ((u64)GROUP * ITEMS + ITEM) * CHECK_ITEM_BYTES;
    src += args.src_offset;
    if (start + CHECK_ITEM_BYTES <= args.size) {
        for (u32 i = 0; i < CHECK_ITEM_BYTES / sizeof(u64); i++)
            ((GLOBAL u64 *)(dst + start))[i] = ~((GLOBAL const u64 *)(src + start))[i];
    } else {
        for (u64 i = start; i < args.size; i++)
            dst[i] = (u8)~src[i];
    }
}

KERNEL(bench_compare)
{
    u64 start = ((u64)GROUP * ITEMS + ITEM) * CHECK_ITEM_BYTES;
    u64 differs = 0;
    src += args.src_offset;
    if (start + CHECK_ITEM_BYTES <= args.size) {
        for (u32 i = 0; i < CHECK_ITEM_BYTES / sizeof(u64); i++)
            differs |= ((GLOBAL u64 *)(dst + start))[i] ^ ((GLOBAL const u64 *)(src + start))[i];
    } else {
        for (u64 i = start; i < args.size; i++)
            differs |= (u64)(dst[i] ^ src[i]);
    }
    if (differs)
        ((GLOBAL u64 *)aux)[VERDICT_DIFFERS] = args.word[WORD_TOKEN];
    if (start == 0)
        ((GLOBAL u64 *)aux)[VERDICT_RAN] = args.word[WORD_TOKEN];
}

/*
 * Poisons or compares from `start` to `end` of a target cut into cells, as checker.h describes.
 * Gives non-zero if a byte differs.
 */
HELPER u32 visit_cells(GLOBAL u8 *dst, GLOBAL const u8 *src, GLOBAL const u32 *sources, u64 start,
                       u64 end, u64 pitch, u64 filled, u32 poisons)
{
    u64 cell = start / pitch;
    u64 within = start - cell * pitch;
    u32 source = sources[cell];
    u32 differs = 0;
    if (end - start == CHECK_ITEM_BYTES && within + CHECK_ITEM_BYTES <= pitch) {
        u32 is_gap = source == CELL_UNTOUCHED || within >= filled;
        u64 from = is_gap ? start : source * pitch + within;
        if (is_gap || (within + CHECK_ITEM_BYTES <= filled && from % sizeof(u64) == 0)) {
            for (u32 i = 0; i < CHECK_ITEM_BYTES / sizeof(u64); i++) {
                u64 word = ((GLOBAL const u64 *)(src + from))[i];
                if (poisons)
                    ((GLOBAL u64 *)(dst + start))[i] = ~word;
                else
                    differs |= ((GLOBAL u64 *)(dst + start))[i] != (is_gap ? ~word : word);
            }
            return differs;
        }
    }
    for (u64 i = start; i < end; i++, within++) {
        if (within == pitch) {
            within = 0;
            source = sources[++cell];
        }
        u32 is_gap = source == CELL_UNTOUCHED || within >= filled;
        u8 byte = src[is_gap ? i : source * pitch + within];
        if (poisons)
            dst[i] = (u8)~byte;
        else
            differs |= dst[i] != (u8)(is_gap ? ~byte : byte);
    }
    return differs;
}

/* `aux` has the verdict, then the source of each cell. */
KERNEL(bench_cells)
{
    u64 start = ((u64)GROUP * ITEMS + ITEM) * CHECK_ITEM_BYTES;
    u64 end = start + CHECK_ITEM_BYTES < args.size ? start + CHECK_ITEM_BYTES : args.size;
    GLOBAL u64 *verdict = (GLOBAL u64 *)aux;
    if (start < end &&
        visit_cells(dst, src + args.src_offset, (GLOBAL const u32 *)(verdict + VERDICT_WORDS),
                    start, end, args.word[WORD_PITCH], args.word[WORD_FILLED],
                    (u32)args.word[WORD_POISONS]))
        verdict[VERDICT_DIFFERS] = args.word[WORD_TOKEN];
    if (start == 0)
        verdict[VERDICT_RAN] = args.word[WORD_TOKEN];
}
