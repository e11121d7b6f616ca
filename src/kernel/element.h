/*
 * The one sum. Every reduction on every path widens each rank's element, combines them in the order
 * of the ranks, and narrows the result once, with these functions. A wide value is the bits of a
 * float, of a double, or of a 64-bit integer.
 */
#ifndef FERRY_KERNEL_ELEMENT_H
#define FERRY_KERNEL_ELEMENT_H

#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_DOUBLES
#endif
#else
#include "kernel/dialect.h"
#define HAS_DOUBLES
#endif

/* The values of ferry_type and ferry_reduction. */
#define ELEMENT_BYTES 0
#define ELEMENT_BF16 1
#define ELEMENT_FP16 2
#define ELEMENT_FP32 3
#define ELEMENT_FP64 4
#define ELEMENT_INT32 5
#define ELEMENT_INT64 6
#define ELEMENT_INT8 7
#define ELEMENT_UINT8 8
#define ELEMENT_INT16 9
#define ELEMENT_UINT16 10
#define ELEMENT_UINT32 11
#define ELEMENT_UINT64 12
#define ELEMENT_BOOL 13
#define ELEMENT_E4M3 14
#define ELEMENT_E5M2 15
#define REDUCE_SUM 0
#define REDUCE_PRODUCT 1
#define REDUCE_MIN 2
#define REDUCE_MAX 3
#define REDUCE_AVERAGE 4
#define REDUCE_PREMULTIPLIED 5

#define ELEMENT_SET(name) (1U << ELEMENT_##name)
#define SMALL_FLOATS                                                                 \
    (ELEMENT_SET(BF16) | ELEMENT_SET(FP16) | ELEMENT_SET(FP32) | ELEMENT_SET(E4M3) | \
     ELEMENT_SET(E5M2))
#define SIGNED_INTEGERS \
    (ELEMENT_SET(INT8) | ELEMENT_SET(INT16) | ELEMENT_SET(INT32) | ELEMENT_SET(INT64))

typedef struct reduce_rule {
    u32 type, operation;
    u32 divisor; /* above 1: the result is divided by it */
    u64 factor;  /* of REDUCE_PREMULTIPLIED, as a wide value */
} reduce_rule;

HELPER u32 element_bytes(u32 type)
{
    const u32 of_two =
        ELEMENT_SET(BF16) | ELEMENT_SET(FP16) | ELEMENT_SET(INT16) | ELEMENT_SET(UINT16);
    const u32 of_four = ELEMENT_SET(FP32) | ELEMENT_SET(INT32) | ELEMENT_SET(UINT32);
    const u32 of_eight = ELEMENT_SET(FP64) | ELEMENT_SET(INT64) | ELEMENT_SET(UINT64);
    return 1 + (of_two >> type & 1) + 3 * (of_four >> type & 1) + 7 * (of_eight >> type & 1);
}

typedef union float_bits {
    float value;
    u32 bits;
} float_bits;

HELPER float float_of(u64 bits)
{
    float_bits both;
    both.bits = (u32)bits;
    return both.value;
}

HELPER u32 bits_of(float value)
{
    float_bits both;
    both.value = value;
    return both.bits;
}

#ifdef HAS_DOUBLES
typedef union double_bits {
    double value;
    u64 bits;
} double_bits;

HELPER double double_of(u64 bits)
{
    double_bits both;
    both.bits = bits;
    return both.value;
}

HELPER u64 bits_of_double(double value)
{
    double_bits both;
    both.value = value;
    return both.bits;
}
#endif

/* Drops the low `shift` bits, rounding to the nearest and to even on a tie. */
HELPER u32 round_off(u32 bits, u32 shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

/* A float of `width` bits, of which `mantissa` are its mantissa. Only e4m3 has no infinities. */
HELPER u32 widen_minifloat(u32 bits, u32 width, u32 mantissa)
{
    u32 sign = bits >> (width - 1) << 31;
    u32 all_ones = (1U << (width - 1)) - 1;
    u32 magnitude = bits & all_ones;
    u32 rebias = 127 - (all_ones >> (mantissa + 1));
    if (mantissa == 3 ? magnitude == all_ones : magnitude >> mantissa == all_ones >> mantissa)
        return sign | 0x7F800000U | magnitude << (23 - mantissa);
    if (magnitude >> mantissa)
        return sign | ((magnitude << (23 - mantissa)) + (rebias << 23));
    return sign | bits_of((float)magnitude * float_of((rebias + 1 - mantissa) << 23));
}

/* The 8-bit floats saturate. */
HELPER u32 narrow_minifloat(u32 wide, u32 width, u32 mantissa)
{
    u32 sign = wide >> 31 << (width - 1);
    u32 all_ones = (1U << (width - 1)) - 1;
    u32 infinity = mantissa == 3 ? all_ones - 1 : all_ones >> mantissa << mantissa;
    u32 overflow = width == 8 && mantissa == 2 ? infinity - 1 : infinity;
    u32 rebias = 127 - (all_ones >> (mantissa + 1));
    u32 magnitude = wide & 0x7FFFFFFFU;
    u32 exponent = magnitude >> 23;
    if (magnitude >= 0x7F800000U)
        return magnitude > 0x7F800000U ? all_ones : sign | infinity;
    if (exponent > rebias) {
        u32 rounded = round_off(magnitude - (rebias << 23), 23 - mantissa);
        return sign | (rounded < overflow ? rounded : overflow);
    }
    if (exponent + mantissa < rebias)
        return sign;
    return sign | round_off((magnitude & 0x7FFFFFU) | 0x800000U, 24 - mantissa + rebias - exponent);
}

/* CUDA's conversions give the same values, and the same NaN once it is narrowed. */
HELPER u32 widen_half(u32 bits)
{
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"((u16)bits));
    return bits_of(wide);
#else
    return widen_minifloat(bits, 16, 10);
#endif
}

HELPER u32 narrow_half(u32 wide)
{
#ifdef __CUDA_ARCH__
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(float_of(wide)));
    return bits;
#else
    return narrow_minifloat(wide, 16, 10);
#endif
}

/* `bits` is zero above the element. */
HELPER u64 element_widen(u64 bits, u32 type)
{
    u32 unused = 64 - 8 * element_bytes(type);
    switch (type) {
    case ELEMENT_BF16:
        return (u32)bits << 16;
    case ELEMENT_FP16:
        return widen_half((u32)bits);
    case ELEMENT_E4M3:
        return widen_minifloat((u32)bits, 8, 3);
    case ELEMENT_E5M2:
        return widen_minifloat((u32)bits, 8, 2);
    case ELEMENT_BOOL:
        return bits != 0;
    default:
        return SIGNED_INTEGERS >> type & 1 ? (u64)((long)(bits << unused) >> unused) : bits;
    }
}

/* `a != a` finds a NaN. Every other operation is a sum. */
#define COMBINE(a, b, operation)                                           \
    ((operation) == REDUCE_PRODUCT ? (a) * (b)                             \
     : (operation) == REDUCE_MIN   ? ((a) < (b) || (a) != (a) ? (a) : (b)) \
     : (operation) == REDUCE_MAX   ? ((a) > (b) || (a) != (a) ? (a) : (b)) \
                                   : (a) + (b))

HELPER u64 element_combine(u64 a, u64 b, u32 type, u32 operation)
{
    if (SMALL_FLOATS >> type & 1) {
        float x = float_of(a);
        float y = float_of(b);
        return bits_of(COMBINE(x, y, operation));
    }
#ifdef HAS_DOUBLES
    if (type == ELEMENT_FP64) {
        double x = double_of(a);
        double y = double_of(b);
        return bits_of_double(COMBINE(x, y, operation));
    }
#endif
    if (operation != REDUCE_MIN && operation != REDUCE_MAX)
        return operation == REDUCE_PRODUCT ? a * b : a + b;
    u32 less = SIGNED_INTEGERS >> type & 1 ? (long)a < (long)b : a < b;
    return less == (operation == REDUCE_MIN) ? a : b;
}

/* One rank's term of the result. */
HELPER u64 element_term(u64 bits, reduce_rule rule)
{
    u64 wide = element_widen(bits, rule.type);
    return rule.operation == REDUCE_PREMULTIPLIED
               ? element_combine(wide, rule.factor, rule.type, REDUCE_PRODUCT)
               : wide;
}

/* Devices differ in the NaN that they make, so every NaN becomes the same one. */
HELPER u64 narrow_float(u64 wide, reduce_rule rule)
{
    u32 bits = rule.divisor > 1 ? bits_of(float_of(wide) / (float)rule.divisor) : (u32)wide;
    u32 is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
    switch (rule.type) {
    case ELEMENT_BF16:
        return is_nan ? 0x7FFFU : round_off(bits, 16);
    case ELEMENT_FP16:
        return narrow_half(bits);
    case ELEMENT_E4M3:
        return narrow_minifloat(bits, 8, 3);
    case ELEMENT_E5M2:
        return narrow_minifloat(bits, 8, 2);
    default:
        return is_nan ? 0x7FFFFFFFU : bits;
    }
}

/* The result is zero above the element. */
HELPER u64 element_narrow(u64 wide, reduce_rule rule)
{
    if (SMALL_FLOATS >> rule.type & 1)
        return narrow_float(wide, rule);
#ifdef HAS_DOUBLES
    if (rule.type == ELEMENT_FP64) {
        u64 bits = rule.divisor > 1 ? bits_of_double(double_of(wide) / (double)rule.divisor) : wide;
        return bits << 1 > 0xFFE0000000000000UL ? ~0UL >> 1 : bits;
    }
#endif
    if (rule.type == ELEMENT_BOOL)
        return wide != 0;
    u64 mask = ~0UL >> (64 - 8 * element_bytes(rule.type));
    if (rule.divisor <= 1)
        return wide & mask;
    if (SIGNED_INTEGERS >> rule.type & 1)
        return (u64)((long)element_widen(wide & mask, rule.type) / (long)rule.divisor) & mask;
    return (wide & mask) / rule.divisor;
}

#endif
