/*
 * How every kernel is called, in the subset of C that CUDA, OpenCL C and the host share.
 * A kernel takes (dst, src, aux, kernel_args): three byte pointers, of which `aux` may be null.
 * With a size of 0 and every word 1, it touches no memory.
 */
#ifndef FERRY_KERNEL_ABI_H
#define FERRY_KERNEL_ABI_H

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64; /* 64 bits in OpenCL C and on every LP64 host */

#define KERNEL_GROUP_SIZE 256
#define KERNEL_WORDS 12

/* Offsets travel apart from the pointers because a cl_mem cannot be added to. */
typedef struct kernel_args {
    u64 dst_offset;
    u64 src_offset;
    u64 aux_offset;
    u64 size;
    u64 word[KERNEL_WORDS]; /* each kernel names its own */
} kernel_args;

#endif
