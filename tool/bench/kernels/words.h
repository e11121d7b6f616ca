/* What the bench's kernels and the code that launches them agree on. */
#ifndef FERRY_TOOL_BENCH_KERNELS_WORDS_H
#define FERRY_TOOL_BENCH_KERNELS_WORDS_H

/* Indices into kernel_args.word. */
#define WORD_TOKEN 0 /* differs from launch to launch, so that nothing needs resetting */
#define WORD_TILE 1
#define WORD_PITCH 1 /* this and the next two are for bench_cells */
#define WORD_FILLED 2
#define WORD_POISONS 3

/* The source of a cell that no piece lands in. */
#define CELL_UNTOUCHED 0xffffffffU

/* Bytes that one work-item poisons or compares. */
#define CHECK_ITEM_BYTES 16

/* The u64s of a comparison's `aux`, each set to the token if it holds. */
#define VERDICT_RAN 0
#define VERDICT_DIFFERS 1
#define VERDICT_WORDS 2

/* Each tile's flag has a cache line to itself. */
#define TILE_FLAG_BYTES 64

#endif
