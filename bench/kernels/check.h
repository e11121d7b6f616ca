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
