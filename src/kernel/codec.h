/*
 * The lossless codec for floating-point data: its wire format, and how its kernels are called.
 *
 * A chunk is cut into tiles of CODEC_TILE_ELEMENTS. Numbers are little-endian, and padding is 0.
 *
 *   chunk   u32 size of the whole; 12 zero bytes; a u32 for each tile, padded to 16 bytes; tiles
 *           in any order. A tile's u32 is its offset, a multiple of 16, plus CODEC_RAW if it is
 *           stored as it came. A short last tile always is.
 *   tile    CODEC_SYMBOLS exponents, commonest first, padded to 16 bytes; a byte for each strand,
 *           its length; a byte for each element, its sign and the seven bits below bit 7 of its
 *           high half; for fp32 the low halves; the strands.
 *   strand  a bit stream, lowest bit first, for units s, s + CODEC_STRANDS, ... of eight elements.
 *           The exponent of rank r is r / 3 times the digit 3, then the digit r % 3, in two bits
 *           each. Any other is four times the digit 3, then eight bits. fp16 adds its three
 *           remaining mantissa bits.
 *
 * ferry_encode reads `size` bytes at src, and writes at most CODEC_MAX_OVERHEAD more at dst. Its
 * aux is a u32 that is 0 before and after. ferry_decode writes `size` bytes at dst, and reads only
 * the first CODEC_WIRE_SIZE bytes at src, whatever they hold. Both take one group for each tile,
 * and need the coded side aligned to 16 bytes.
 */
#ifndef FERRY_KERNEL_CODEC_H
#define FERRY_KERNEL_CODEC_H

/* kernel_args.word */
#define CODEC_TYPE 0
#define CODEC_WIRE_SIZE 1
/*
 * ferry_move_excess moves the bytes of a coded chunk beyond CODEC_BUDGET, up to the size that the
 * chunk's header at aux states, and at most up to `size`. Unless CODEC_TALLY is 0, it also writes
 * the bytes that cross in all, as a u64, at that offset from the dst pointer.
 */
#define CODEC_BUDGET 2
#define CODEC_TALLY 3
#define CODEC_EXCESS_TILE 16384U

/* The values of ferry_type. */
#define CODEC_BF16 1
#define CODEC_FP16 2
#define CODEC_FP32 3

#define CODEC_STRANDS 256U
#define CODEC_TILE_ELEMENTS 16384U
#define CODEC_SYMBOLS 12U
#define CODEC_RAW 1U

#define CODEC_TILE_BYTES(type) (CODEC_TILE_ELEMENTS * ((type) == CODEC_FP32 ? 4U : 2U))
#define CODEC_MAX_CHUNK (8U << 20)
#define CODEC_MAX_OVERHEAD 2048U

#endif
