/* ferry_reduce*: dst = src combined with aux, element by element, over `size` bytes. */
#ifndef FERRY_KERNEL_REDUCE_H
#define FERRY_KERNEL_REDUCE_H

/* kernel_args.word */
#define REDUCE_TYPE 0
#define REDUCE_OPERATION 1
#define REDUCE_DIVISOR 2 /* above 1: divide the result by it */

/* The values of ferry_type and ferry_reduction. */
#define REDUCE_BF16 1
#define REDUCE_FP16 2
#define REDUCE_FP32 3
#define REDUCE_INT32 5
#define REDUCE_PRODUCT 1
#define REDUCE_MIN 2
#define REDUCE_MAX 3

/* Any other operation is a sum. `a != a` finds a NaN. */
#define COMBINE(a, b, operation)                                           \
    ((operation) == REDUCE_PRODUCT ? (a) * (b)                             \
     : (operation) == REDUCE_MIN   ? ((a) < (b) || (a) != (a) ? (a) : (b)) \
     : (operation) == REDUCE_MAX   ? ((a) > (b) || (a) != (a) ? (a) : (b)) \
                                   : (a) + (b))

/* A group takes one stretch of the elements, which suits a processor's caches and a GPU alike. */
#define REDUCE_EACH(type, combine)                                                   \
    do {                                                                             \
        GLOBAL type *out = (GLOBAL type *)(dst + args.dst_offset);                   \
        GLOBAL const type *theirs = (GLOBAL const type *)(src + args.src_offset);    \
        GLOBAL const type *ours = (GLOBAL const type *)(aux + args.aux_offset);      \
        u32 operation = (u32)args.word[REDUCE_OPERATION];                            \
        u32 divisor = (u32)args.word[REDUCE_DIVISOR];                                \
        u64 count = args.size / sizeof(type);                                        \
        u64 per_group = (count + GROUPS - 1) / GROUPS;                               \
        u64 end = (GROUP + 1) * per_group < count ? (GROUP + 1) * per_group : count; \
        for (u64 i = GROUP * per_group + ITEM; i < end; i += ITEMS)                  \
            out[i] = combine(theirs[i], ours[i], operation, divisor);                \
    } while (0)

#endif
