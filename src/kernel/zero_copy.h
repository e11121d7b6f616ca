/*
 * The zero-copy kernels: one device's kernel writes tiles to mapped host memory while another's
 * reads them. `aux` holds a flag for each group, which counts the tiles that its writer has
 * published, so both kernels must run with the same number of groups and the same tile size.
 */
#ifndef FERRY_KERNEL_ZERO_COPY_H
#define FERRY_KERNEL_ZERO_COPY_H

/* kernel_args.word */
#define ZERO_COPY_TILE_SIZE 0
#define ZERO_COPY_FLAG_BASE 1 /* above every count that the flags held before; 0: use no flags */

#define ZERO_COPY_MAX_GROUPS 64
#define ZERO_COPY_FLAG_STRIDE 64 /* bytes: a cache line each */

/* After the flags: the host sets this word to free readers whose writer has failed. */
#define ZERO_COPY_ABORT_OFFSET ((u64)ZERO_COPY_MAX_GROUPS * ZERO_COPY_FLAG_STRIDE)
#define ZERO_COPY_AUX_SIZE (ZERO_COPY_ABORT_OFFSET + ZERO_COPY_FLAG_STRIDE)

#endif
