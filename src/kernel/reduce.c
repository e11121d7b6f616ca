#ifndef __OPENCL_VERSION__
#include "kernel/dialect.h"

#include "kernel/reduce.h"
#endif

typedef union float_bits {
    float value;
    u32 bits;
} float_bits;

HELPER float float_of(u32 bits)
{
    float_bits both;
    both.bits = bits;
    return both.value;
}

HELPER u32 bits_of(float value)
{
    float_bits both;
    both.value = value;
    return both.bits;
}

/* Drops the low `shift` bits, rounding to the nearest and to even on a tie. */
HELPER u32 round_off(u32 bits, u32 shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

HELPER float fp16_to_float(u32 bits)
{
    u32 sign = (bits & 0x8000U) << 16;
    u32 magnitude = bits & 0x7FFFU;
    if (magnitude >= 0x7C00U)
        return float_of(sign | 0x7F800000U | magnitude << 13);
    if (magnitude >= 0x400U)
        return float_of(sign | ((magnitude << 13) + (112U << 23)));
    return float_of(sign | bits_of((float)magnitude * float_of(103U << 23))); /* times 2^-24 */
}

HELPER u16 float_to_fp16(float value)
{
    u32 sign = bits_of(value) >> 16 & 0x8000U;
    u32 magnitude = bits_of(value) & 0x7FFFFFFFU;
    u32 exponent = magnitude >> 23;
    if (magnitude > 0x7F800000U)
        return (u16)(sign | 0x7E00U);
    if (exponent >= 143)
        return (u16)(sign | 0x7C00U);
    if (exponent >= 113)
        return (u16)(sign | round_off(magnitude - (112U << 23), 13));
    if (exponent < 102)
        return (u16)sign;
    return (u16)(sign | round_off((magnitude & 0x7FFFFFU) | 0x800000U, 126 - exponent));
}

HELPER float combine_fp32(float a, float b, u32 operation, u32 divisor)
{
    float result = COMBINE(a, b, operation);
    return divisor > 1 ? result / (float)divisor : result;
}

HELPER u16 combine_bf16(u32 a, u32 b, u32 operation, u32 divisor)
{
    u32 bits = bits_of(combine_fp32(float_of(a << 16), float_of(b << 16), operation, divisor));
    return (u16)((bits & 0x7FFFFFFFU) > 0x7F800000U ? bits >> 16 | 0x40U : round_off(bits, 16));
}

HELPER u16 combine_fp16(u32 a, u32 b, u32 operation, u32 divisor)
{
    return float_to_fp16(combine_fp32(fp16_to_float(a), fp16_to_float(b), operation, divisor));
}

/* Unsigned arithmetic wraps around where signed would be undefined. */
HELPER long wrap(long a, long b, u32 operation)
{
    if (operation == REDUCE_MIN)
        return a < b ? a : b;
    if (operation == REDUCE_MAX)
        return a > b ? a : b;
    return (long)(operation == REDUCE_PRODUCT ? (u64)a * (u64)b : (u64)a + (u64)b);
}

HELPER int combine_int32(int a, int b, u32 operation, u32 divisor)
{
    int result = (int)wrap(a, b, operation);
    return divisor > 1 ? result / (int)divisor : result;
}

HELPER long combine_int64(long a, long b, u32 operation, u32 divisor)
{
    long result = wrap(a, b, operation);
    return divisor > 1 ? result / (long)divisor : result;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
KERNEL(ferry_reduce_any)
{
    if (args.word[REDUCE_TYPE] == REDUCE_BF16)
        REDUCE_EACH(u16, combine_bf16);
    else if (args.word[REDUCE_TYPE] == REDUCE_FP16)
        REDUCE_EACH(u16, combine_fp16);
    else if (args.word[REDUCE_TYPE] == REDUCE_FP32)
        REDUCE_EACH(float, combine_fp32);
    else if (args.word[REDUCE_TYPE] == REDUCE_INT32)
        REDUCE_EACH(int, combine_int32);
    else
        REDUCE_EACH(long, combine_int64);
}
