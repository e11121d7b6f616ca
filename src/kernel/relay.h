/*
 * The zero-copy relay: one device's kernel writes tiles to mapped host memory while another's
 * reads them. `aux` holds a flag for each group, which counts the tiles that its writer has
 * published, so both kernels must run with the same number of groups and the same tile size.
 */
#ifndef FERRY_KERNEL_RELAY_H
#define FERRY_KERNEL_RELAY_H

/* kernel_args.word */
#define RELAY_TILE_SIZE 0
#define RELAY_FLAG_BASE 1 /* above every count that the flags held before; 0: use no flags */

#define RELAY_MAX_GROUPS 64
#define RELAY_FLAG_STRIDE 64 /* bytes: a cache line each */

/* After the flags: the host sets this word to free readers whose writer has failed. */
#define RELAY_ABORT_OFFSET ((u64)RELAY_MAX_GROUPS * RELAY_FLAG_STRIDE)
#define RELAY_AUX_SIZE (RELAY_ABORT_OFFSET + RELAY_FLAG_STRIDE)

#endif
