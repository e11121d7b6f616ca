/*
 * The checksum of a payload: the sum of its 32-bit words, each times a 64-bit key that depends on
 * the seed and the word's position. A wrong payload passes for about one seed in 2^32. The sum does
 * not depend on how the payload is laid out or aligned, or on how it is split among groups.
 *
 * ferry_checksum reads `size` payload bytes at src, with the words and the aux of ferry_pack.
 * PACK_STRIDED names the side whose layout src has, if any. Each group writes a u64 at dst: its
 * part of the sum, plus the salt, which tells a fresh result from one that was never written.
 */
#ifndef FERRY_KERNEL_CHECKSUM_H
#define FERRY_KERNEL_CHECKSUM_H

/* kernel_args.word, beside those of pack.h */
#define CHECKSUM_SALT PACK_BEGIN
#define CHECKSUM_SEED 11

#endif
