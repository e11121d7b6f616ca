/* Moving and reducing vectors of up to 16 bytes, between a caller's memory and the outboxes. */
#ifndef FERRY_KERNEL_WINDOW_DATA_H
#define FERRY_KERNEL_WINDOW_DATA_H

#include "kernel/element.h"

typedef struct vector {
    u32 words[4];
} vector;

/*
 * Functions that are not inlined take scalars. A struct that is passed to one would live in memory,
 * and with it the struct or array that holds it.
 */
#define LOW_HALF(v) ((u64)(v).words[1] << 32 | (v).words[0])
#define HIGH_HALF(v) ((u64)(v).words[3] << 32 | (v).words[2])
#define RULE_SCALARS(rule) (rule).type, (rule).operation, (rule).divisor, (rule).factor

HELPER vector vector_of(u64 low, u64 high)
{
    vector v = {{(u32)low, (u32)(low >> 32), (u32)high, (u32)(high >> 32)}};
    return v;
}

/* These two take up to 8 bytes. */
OUT_OF_LINE u64 load_bytes(const u8 *from, u64 size)
{
    u64 bytes = 0;
    for (u32 i = 0; i < size && i < 8; i++)
        bytes |= (u64)from[i] << i * 8;
    return bytes;
}

OUT_OF_LINE void store_bytes(u8 *to, u64 bytes, u64 size)
{
    for (u32 i = 0; i < size && i < 8; i++)
        to[i] = (u8)(bytes >> i * 8);
}

/* These two take `width` bytes, 8 or 16, or the `left` that there are, at any alignment. */
HELPER vector load_user(const u8 *from, u64 left, u32 width)
{
    if (left < width || (u64)from % width != 0)
        return vector_of(load_bytes(from, left),
                         width > 8 && left > 8 ? load_bytes(from + 8, left - 8) : 0);
    if (width == 8)
        return vector_of(*(const u64 *)from, 0);
    u128 all = *(const u128 *)from;
    vector v = {{all.x, all.y, all.z, all.w}};
    return v;
}

HELPER void store_aligned(u8 *to, vector v)
{
    u128 all;
    all.x = v.words[0], all.y = v.words[1], all.z = v.words[2], all.w = v.words[3];
    *(u128 *)to = all;
}

HELPER void store_user(u8 *to, vector v, u64 left, u32 width)
{
    if (left < width || (u64)to % width != 0) {
        store_bytes(to, LOW_HALF(v), left);
        if (width > 8 && left > 8)
            store_bytes(to + 8, HIGH_HALF(v), left - 8);
    } else if (width == 8) {
        *(u64 *)to = LOW_HALF(v);
    } else {
        store_aligned(to, v);
    }
}

HELPER vector load_volatile(const u8 *from)
{
    vector v;
    VECTOR_LOAD(from, v.words[0], v.words[1], v.words[2], v.words[3]);
    return v;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the macro writes through it. */
HELPER void store_volatile(u8 *to, vector v)
{
    VECTOR_STORE(to, v.words[0], v.words[1], v.words[2], v.words[3]);
}

/* Loads in flight from each work-item: across PCIe, the rate follows their number. */
#define BATCH 4U

/* To an outbox, whose pieces are padded to 16 bytes. */
HELPER void write_piece(u8 *to, const u8 *from, u32 size)
{
    for (u32 first = 16 * ITEM; first < size; first += BATCH * 16 * ITEMS) {
        vector v[BATCH];
        UNROLL
        for (u32 i = 0, at = first; i < BATCH; i++, at += 16 * ITEMS) {
            if (at < size)
                v[i] = load_user(from + at, size - at, 16);
        }
        UNROLL
        for (u32 i = 0, at = first; i < BATCH; i++, at += 16 * ITEMS) {
            if (at < size)
                store_aligned(to + at, v[i]);
        }
    }
}

HELPER void read_piece(u8 *to, const u8 *from, u32 size)
{
    for (u32 first = 16 * ITEM; first < size; first += BATCH * 16 * ITEMS) {
        vector v[BATCH];
        UNROLL
        for (u32 i = 0, at = first; i < BATCH; i++, at += 16 * ITEMS) {
            if (at < size)
                v[i] = load_volatile(from + at);
        }
        UNROLL
        for (u32 i = 0, at = first; i < BATCH; i++, at += 16 * ITEMS) {
            if (at < size)
                store_user(to + at, v[i], size - at, 16);
        }
    }
}

HELPER void copy_user(u8 *to, const u8 *from, u32 size)
{
    for (u32 at = 16 * ITEM; at < size && to != from; at += 16 * ITEMS)
        store_user(to + at, load_user(from + at, size - at, 16), size - at, 16);
}

/* The wide values of a vector's elements. With a constant type they stay in registers. */
typedef struct partial {
    u64 lanes[16];
} partial;

HELPER void add_lane(partial *sum, const vector *term, u32 i, u32 is_first, reduce_rule rule)
{
    u32 bytes = element_bytes(rule.type);
    const u32 *word = &term->words[i * bytes / 4];
    u64 bits = bytes == 8 ? (u64)word[1] << 32 | word[0]
                          : word[0] >> i * bytes % 4 * 8 & ~0U >> (32 - 8 * bytes);
    u64 wide = element_term(bits, rule);
    sum->lanes[i] =
        is_first ? wide : element_combine(sum->lanes[i], wide, rule.type, rule.operation);
}

/* One copy of the code for every rule that has none of its own. */
OUT_OF_LINE void add_any_term(partial *sum, u64 low, u64 high, u32 is_first, u32 width, u32 type,
                              u32 operation, u32 divisor, u64 factor)
{
    reduce_rule rule = {type, operation, divisor, factor};
    vector term = vector_of(low, high);
    for (u32 i = 0; i < width / element_bytes(type); i++)
        add_lane(sum, &term, i, is_first, rule);
}

/* Gives the low or the high 8 bytes. */
OUT_OF_LINE u64 narrow_any_partial(const partial *sum, u32 half, u32 type, u32 operation,
                                   u32 divisor, u64 factor)
{
    reduce_rule rule = {type, operation, divisor, factor};
    u32 bytes = element_bytes(type);
    u64 bits = 0;
    for (u32 at = 0; at < 8; at += bytes)
        bits |= element_narrow(sum->lanes[(8 * half + at) / bytes], rule) << at * 8;
    return bits;
}

/* `sum_of` is a constant: the type of a plain sum or average, of 2 or 4 bytes, or ELEMENT_BYTES for
 * any rule. */
HELPER void accumulate(partial *sum, vector term, u32 is_first, u32 width, reduce_rule rule,
                       u32 sum_of)
{
    reduce_rule plain = {sum_of, REDUCE_SUM, rule.divisor, 0};
    if (sum_of == ELEMENT_BYTES) {
        add_any_term(sum, LOW_HALF(term), HIGH_HALF(term), is_first, width, RULE_SCALARS(rule));
        return;
    }
    UNROLL
    for (u32 i = 0; i < width / element_bytes(sum_of); i++)
        add_lane(sum, &term, i, is_first, plain);
}

HELPER vector result_of(const partial *sum, u32 width, reduce_rule rule, u32 sum_of)
{
    reduce_rule plain = {sum_of, REDUCE_SUM, rule.divisor, 0};
    if (sum_of == ELEMENT_BYTES)
        return vector_of(narrow_any_partial(sum, 0, RULE_SCALARS(rule)),
                         width > 8 ? narrow_any_partial(sum, 1, RULE_SCALARS(rule)) : 0);
    u32 bytes = element_bytes(sum_of);
    vector v = {{0}};
    UNROLL
    for (u32 i = 0; i < width / bytes; i++)
        v.words[i * bytes / 4] |= (u32)element_narrow(sum->lanes[i], plain) << i * bytes % 4 * 8;
    return v;
}

#define IS_PLAIN_SUM(rule, of) \
    ((rule).type == (of) && ((rule).operation == REDUCE_SUM || (rule).operation == REDUCE_AVERAGE))

/* Calls `function(..., sum_of)` with the constant that suits the rule. */
#define WITH_SUM_OF(rule, function, ...)                                      \
    (IS_PLAIN_SUM(rule, ELEMENT_BF16)   ? function(__VA_ARGS__, ELEMENT_BF16) \
     : IS_PLAIN_SUM(rule, ELEMENT_FP16) ? function(__VA_ARGS__, ELEMENT_FP16) \
     : IS_PLAIN_SUM(rule, ELEMENT_FP32) ? function(__VA_ARGS__, ELEMENT_FP32) \
                                        : function(__VA_ARGS__, ELEMENT_BYTES))

#endif
