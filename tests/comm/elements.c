#include "comm/elements.h"

#include <math.h>
#include <mpi.h>

#include "support/test_buffer.h"

/* Floats are described by their bits, so that no conversion is shared with the kernels. */
static const struct {
    size_t width;
    int fraction_bits; /* 0: an integer */
} formats[] = {
    [FERRY_TYPE_BYTES] = {1, 0}, [FERRY_TYPE_BF16] = {2, 7},  [FERRY_TYPE_FP16] = {2, 10},
    [FERRY_TYPE_FP32] = {4, 23}, [FERRY_TYPE_FP64] = {8, 52}, [FERRY_TYPE_INT32] = {4, 0},
    [FERRY_TYPE_INT64] = {8, 0},
};

size_t width_of(ferry_type type)
{
    return formats[type].width;
}

static uint64_t bits_at(ferry_type type, const void *elements, size_t i)
{
    if (width_of(type) == 2)
        return ((const uint16_t *)elements)[i];
    return width_of(type) == 4 ? ((const uint32_t *)elements)[i] : ((const uint64_t *)elements)[i];
}

static int sign_bit(ferry_type type)
{
    return 8 * (int)width_of(type) - 1;
}

static int exponent_bias(ferry_type type)
{
    return (1 << (sign_bit(type) - formats[type].fraction_bits - 1)) - 1;
}

void *elements_create(ferry_type type, size_t count, uint64_t seed)
{
    void *elements = pattern_create(count * width_of(type), seed);
    int fraction = formats[type].fraction_bits;
    for (size_t i = 0; fraction && i < count; i++) {
        uint64_t kept = UINT64_C(1) << sign_bit(type) | ((UINT64_C(2) << fraction) - 1);
        uint64_t bits = (bits_at(type, elements, i) & kept) | (uint64_t)(exponent_bias(type) - 1)
                                                                  << fraction;
        if (width_of(type) == 2)
            ((uint16_t *)elements)[i] = (uint16_t)bits;
        else if (width_of(type) == 4)
            ((uint32_t *)elements)[i] = (uint32_t)bits;
        else
            ((uint64_t *)elements)[i] = bits;
    }
    return elements;
}

static double float_at(ferry_type type, const void *elements, size_t i)
{
    if (width_of(type) > 2)
        return type == FERRY_TYPE_FP32 ? ((const float *)elements)[i]
                                       : ((const double *)elements)[i];
    int bits = ((const uint16_t *)elements)[i];
    int fraction = formats[type].fraction_bits;
    int exponent = (bits & 0x7FFF) >> fraction;
    int digits = (bits & ((1 << fraction) - 1)) | (exponent > 0) << fraction;
    return ldexp(bits >> 15 ? -digits : digits,
                 exponent + !exponent - exponent_bias(type) - fraction);
}

static int64_t integer_at(ferry_type type, const void *elements, size_t i)
{
    return type == FERRY_TYPE_INT32 ? ((const int32_t *)elements)[i]
                                    : ((const int64_t *)elements)[i];
}

/* Sums and products of integers are unsigned, for which wrapping around is defined. */
static void *reduce_by_mpi(ferry_type type, ferry_reduction reduction, const void *own,
                           size_t count)
{
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_SUM};
    bool orders = reduction == FERRY_MIN || reduction == FERRY_MAX;
    MPI_Datatype as = type == FERRY_TYPE_FP32 ? MPI_FLOAT : MPI_DOUBLE;
    if (type == FERRY_TYPE_INT32)
        as = orders ? MPI_INT32_T : MPI_UINT32_T;
    else if (type == FERRY_TYPE_INT64)
        as = orders ? MPI_INT64_T : MPI_UINT64_T;
    double *result = malloc((count + 1) * sizeof *result);
    require(result);
    memcpy(result, own, count * width_of(type));
    for (size_t i = 0; width_of(type) == 2 && i < count; i++)
        result[i] = float_at(type, own, i);
    MPI_Allreduce(MPI_IN_PLACE, result, (int)count, as, ops[reduction], MPI_COMM_WORLD);
    return result;
}

/* Each step is off by half a unit in the last place of a partial result, in MPI's order or ours. */
static double tolerance(ferry_type type, ferry_reduction reduction, double expected, int ranks)
{
    double step = ldexp(width_of(type) == 2 ? 0.5 : 1, -formats[type].fraction_bits);
    if (reduction == FERRY_MIN || reduction == FERRY_MAX || ranks == 1)
        return 0;
    if (reduction == FERRY_PRODUCT)
        return step * ranks * fabs(expected);
    return step * (ranks + 3) * (reduction == FERRY_SUM ? ranks : 1);
}

size_t elements_compare(ferry_type type, ferry_reduction reduction, const void *own, size_t count,
                        const void *found, size_t first, size_t checked)
{
    int ranks;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int divisor = reduction == FERRY_AVERAGE ? ranks : 1;
    void *result = reduce_by_mpi(type, reduction, own, count);
    size_t i = 0;
    for (; i < checked && !formats[type].fraction_bits; i++)
        if (integer_at(type, found, i) != integer_at(type, result, first + i) / divisor)
            break;
    for (; i < checked && formats[type].fraction_bits; i++) {
        double expected =
            float_at(width_of(type) == 2 ? FERRY_TYPE_FP64 : type, result, first + i) / divisor;
        if (!(fabs(float_at(type, found, i) - expected) <=
              tolerance(type, reduction, expected, ranks)))
            break;
    }
    free(result);
    return i;
}
