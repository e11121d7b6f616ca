#include "collectives/reference.h"

#include <math.h>
#include <string.h>

typedef struct format {
    const char *name;
    unsigned width;    /* in bytes */
    int fraction_bits; /* 0: an integer */
    bool is_signed;
    double largest; /* of a float below 32 bits */
} format;

static const format formats[REFERENCE_TYPES] = {
    [FERRY_TYPE_BYTES] = {"bytes", .width = 1},
    [FERRY_TYPE_BF16] = {"bf16", 2, 7, .largest = 0x1.FEp127},
    [FERRY_TYPE_FP16] = {"fp16", 2, 10, .largest = 65504},
    [FERRY_TYPE_FP32] = {"fp32", 4, .fraction_bits = 23},
    [FERRY_TYPE_FP64] = {"fp64", 8, .fraction_bits = 52},
    [FERRY_TYPE_INT8] = {"int8", 1, .is_signed = true},
    [FERRY_TYPE_INT16] = {"int16", 2, .is_signed = true},
    [FERRY_TYPE_INT32] = {"int32", 4, .is_signed = true},
    [FERRY_TYPE_INT64] = {"int64", 8, .is_signed = true},
    [FERRY_TYPE_UINT8] = {"uint8", .width = 1},
    [FERRY_TYPE_UINT16] = {"uint16", .width = 2},
    [FERRY_TYPE_UINT32] = {"uint32", .width = 4},
    [FERRY_TYPE_UINT64] = {"uint64", .width = 8},
    [FERRY_TYPE_BOOL] = {"bool", .width = 1},
    [FERRY_TYPE_FP8_E4M3] = {"e4m3", 1, 3, .largest = 448},
    [FERRY_TYPE_FP8_E5M2] = {"e5m2", 1, 2, .largest = 57344},
};

const char *reference_name(ferry_type type)
{
    return formats[type].name;
}

size_t reference_width(ferry_type type)
{
    return formats[type].width;
}

bool reference_is_float(ferry_type type)
{
    return formats[type].fraction_bits > 0;
}

bool reference_allows(ferry_type type, ferry_reduction op)
{
    if (op == FERRY_PREMULTIPLIED_SUM)
        return reference_is_float(type);
    return type != FERRY_TYPE_BYTES && (type != FERRY_TYPE_BOOL || op != FERRY_AVERAGE);
}

static uint64_t sign_bit(ferry_type type)
{
    return UINT64_C(1) << (8 * formats[type].width - 1);
}

static int bias_of(ferry_type type)
{
    return (int)(sign_bit(type) >> formats[type].fraction_bits) / 2 - 1;
}

double reference_decode(ferry_type type, uint64_t bits)
{
    int fraction_bits = formats[type].fraction_bits;
    uint64_t one = UINT64_C(1) << fraction_bits;
    uint64_t magnitude = bits & (sign_bit(type) - 1);
    uint64_t fraction = magnitude % one;
    int exponent = (int)(magnitude / one);
    double value = exponent
                       ? ldexp((double)(one + fraction), exponent - bias_of(type) - fraction_bits)
                       : ldexp((double)fraction, 1 - bias_of(type) - fraction_bits);
    if (type == FERRY_TYPE_FP8_E4M3) /* it has no infinities, and one NaN of each sign */
        value = magnitude == sign_bit(type) - 1 ? NAN : value;
    else if (exponent == 2 * bias_of(type) + 1)
        value = fraction ? NAN : INFINITY;
    return bits & sign_bit(type) ? -value : value;
}

static uint64_t encode_native(ferry_type type, double value)
{
    uint64_t wide;
    uint32_t narrow;
    memcpy(&wide, &value, sizeof wide);
    memcpy(&narrow, &(float){(float)value}, sizeof narrow);
    return type == FERRY_TYPE_FP64 ? wide : narrow;
}

uint64_t reference_encode(ferry_type type, double value)
{
    const format *of = &formats[type];
    if (isnan(value))
        return sign_bit(type) - 1;
    if (of->width >= 4)
        return encode_native(type, value);
    uint64_t sign = signbit(value) ? sign_bit(type) : 0;
    uint64_t infinity = (uint64_t)(2 * bias_of(type) + 1) << of->fraction_bits;
    double magnitude = fabs(value);
    if (isinf(value) && type != FERRY_TYPE_FP8_E4M3)
        return sign | infinity;
    if (of->width == 1)
        magnitude = fmin(magnitude, of->largest);
    int lowest = 1 - bias_of(type);
    int exponent = magnitude < ldexp(1, lowest) ? lowest : ilogb(magnitude);
    double steps = nearbyint(ldexp(magnitude, of->fraction_bits - exponent));
    if (ldexp(steps, exponent - of->fraction_bits) > of->largest)
        return sign | infinity;
    return sign | (((uint64_t)(exponent - lowest) << of->fraction_bits) + (uint64_t)steps);
}

/* Two floats' sum, product or quotient in double, rounded to float, is that operation in float. */
static double in_accumulator(ferry_type type, double value)
{
    return type == FERRY_TYPE_FP64 ? value : (float)value;
}

static uint64_t reduce_floats(ferry_type type, ferry_reduction op, double factor,
                              const uint64_t *terms, int ranks)
{
    double result = 0;
    for (int rank = 0; rank < ranks; rank++) {
        double term = reference_decode(type, terms[rank]);
        if (op == FERRY_PREMULTIPLIED_SUM)
            term = in_accumulator(type, term * in_accumulator(type, factor));
        if (rank == 0 || isnan(term))
            result = term;
        else if (op == FERRY_MIN)
            result = term <= result ? term : result;
        else if (op == FERRY_MAX)
            result = term >= result ? term : result;
        else
            result = in_accumulator(type, op == FERRY_PRODUCT ? result * term : result + term);
    }
    return reference_encode(type,
                            op == FERRY_AVERAGE ? in_accumulator(type, result / ranks) : result);
}

static uint64_t reduce_integers(ferry_type type, ferry_reduction op, const uint64_t *terms,
                                int ranks)
{
    uint64_t mask = 2 * sign_bit(type) - 1;
    uint64_t sign = formats[type].is_signed ? sign_bit(type) : 0; /* flipped, it sorts unsigned */
    uint64_t result = terms[0];
    for (int rank = 1; rank < ranks; rank++) {
        uint64_t term = terms[rank];
        if (op == FERRY_MIN)
            result = (term ^ sign) < (result ^ sign) ? term : result;
        else if (op == FERRY_MAX)
            result = (term ^ sign) > (result ^ sign) ? term : result;
        else
            result = (op == FERRY_PRODUCT ? result * term : result + term) & mask;
    }
    if (op != FERRY_AVERAGE)
        return result;
    return result & sign ? -((-result & mask) / (uint64_t)ranks) & mask : result / (uint64_t)ranks;
}

uint64_t reference_reduce(ferry_type type, ferry_reduction op, double factor, const uint64_t *terms,
                          int ranks)
{
    if (reference_is_float(type))
        return reduce_floats(type, op, factor, terms, ranks);
    if (type != FERRY_TYPE_BOOL)
        return reduce_integers(type, op, terms, ranks);
    int set = 0;
    for (int rank = 0; rank < ranks; rank++)
        set += terms[rank] != 0;
    return op == FERRY_SUM || op == FERRY_MAX ? set > 0 : set == ranks;
}
