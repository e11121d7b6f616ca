/* Moving and reducing vectors of up to 16 bytes, between a caller's memory and the outboxes. */
#ifndef FERRY_KERNEL_WINDOW_DATA_H
#define FERRY_KERNEL_WINDOW_DATA_H

#include "kernel/element.h"

typedef struct vector {
    u32 words[4];
} vector;

OUT_OF_LINE vector load_bytes(const u8 *from, u32 size)
{
    vector v = {{0}};
    for (u32 i = 0; i < size; i++)
        v.words[i / 4] |= (u32)from[i] << i % 4 * 8;
    return v;
}

OUT_OF_LINE void store_bytes(u8 *to, vector v, u32 size)
{
    for (u32 i = 0; i < size; i++)
        to[i] = (u8)(v.words[i / 4] >> i % 4 * 8);
}

/* These two take `width` bytes, 8 or 16, or the `left` that there are, at any alignment. */
HELPER vector load_user(const u8 *from, u64 left, u32 width)
{
    if (left < width || (u64)from % width != 0)
        return load_bytes(from, left < width ? (u32)left : width);
    if (width == 8) {
        u64 both = *(const u64 *)from;
        vector half = {{(u32)both, (u32)(both >> 32), 0, 0}};
        return half;
    }
    u128 all = *(const u128 *)from;
    vector v = {{all.x, all.y, all.z, all.w}};
    return v;
}

HELPER void store_user(u8 *to, vector v, u64 left, u32 width)
{
    if (left < width || (u64)to % width != 0) {
        store_bytes(to, v, left < width ? (u32)left : width);
    } else if (width == 8) {
        *(u64 *)to = (u64)v.words[1] << 32 | v.words[0];
    } else {
        u128 all;
        all.x = v.words[0], all.y = v.words[1], all.z = v.words[2], all.w = v.words[3];
        *(u128 *)to = all;
    }
}

HELPER vector load_shared(const u8 *from)
{
    vector v;
    VECTOR_LOAD(from, v.words[0], v.words[1], v.words[2], v.words[3]);
    return v;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the macro writes through it. */
HELPER void store_shared(u8 *to, vector v)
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
                store_shared(to + at, v[i]);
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
                v[i] = load_shared(from + at);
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

HELPER void add_term(partial *sum, const vector *term, u32 is_first, u32 width, reduce_rule rule)
{
    u32 bytes = element_bytes(rule.type);
    UNROLL
    for (u32 i = 0; i < 16; i++) {
        if (i * bytes >= width)
            continue;
        const u32 *word = &term->words[i * bytes / 4];
        u64 bits = bytes == 8 ? (u64)word[1] << 32 | word[0]
                              : word[0] >> i * bytes % 4 * 8 & ~0U >> (32 - 8 * bytes);
        u64 wide = element_term(bits, rule);
        sum->lanes[i] =
            is_first ? wide : element_combine(sum->lanes[i], wide, rule.type, rule.operation);
    }
}

HELPER vector narrow_partial(const partial *sum, u32 width, reduce_rule rule)
{
    u32 bytes = element_bytes(rule.type);
    vector v = {{0}};
    UNROLL
    for (u32 i = 0; i < 16; i++) {
        if (i * bytes >= width)
            continue;
        u64 bits = element_narrow(sum->lanes[i], rule);
        v.words[i * bytes / 4] |= (u32)bits << i * bytes % 4 * 8;
        if (bytes == 8)
            v.words[2 * i + 1] = (u32)(bits >> 32);
    }
    return v;
}

/* One copy of the code for every rule that has none of its own. */
OUT_OF_LINE void add_any_term(partial *sum, vector term, u32 is_first, u32 width, reduce_rule rule)
{
    add_term(sum, &term, is_first, width, rule);
}

OUT_OF_LINE vector narrow_any_partial(const partial *sum, u32 width, reduce_rule rule)
{
    return narrow_partial(sum, width, rule);
}

/* `sum_of` is a constant: the type of a plain sum or average, or ELEMENT_BYTES for any rule. */
HELPER void accumulate(partial *sum, vector term, u32 is_first, u32 width, reduce_rule rule,
                       u32 sum_of)
{
    reduce_rule plain = {sum_of, REDUCE_SUM, rule.divisor, 0};
    if (sum_of == ELEMENT_BYTES)
        add_any_term(sum, term, is_first, width, rule);
    else
        add_term(sum, &term, is_first, width, plain);
}

HELPER vector result_of(const partial *sum, u32 width, reduce_rule rule, u32 sum_of)
{
    reduce_rule plain = {sum_of, REDUCE_SUM, rule.divisor, 0};
    return sum_of == ELEMENT_BYTES ? narrow_any_partial(sum, width, rule)
                                   : narrow_partial(sum, width, plain);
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
