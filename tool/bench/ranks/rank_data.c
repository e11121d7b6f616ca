#include "tool/bench/ranks/rank_data.h"

#include <string.h>

#include "base/util.h"
#include "kernel/element.h"

/* Up to this sum, integers are exact in every type and so in every order of addition. */
enum { EXACT_SUM = 256, MAX_TERMS = 32 };
/* Made-up elements repeat after a prime number of them, so that no misplaced chunk can match. */
enum { MADE_UP_PERIOD = 262139 };

size_t element_width(ferry_type type)
{
    return element_bytes(type);
}

static uint32_t hash(size_t index, size_t salt)
{
    uint64_t mixed = (index + 1 + ((uint64_t)salt << 40)) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)((mixed ^ mixed >> 31) * UINT64_C(0xd6e8feb86659fd93) >> 32);
}

/* Of more than MAX_TERMS ranks, only some contribute to each element. */
static unsigned term(const rank_data *data, size_t rank, size_t index)
{
    size_t ranks = (size_t)data->ranks;
    if ((rank + index) % divide_up(ranks, MAX_TERMS) != 0)
        return 0;
    return 1 + hash(index, rank + 1) % (unsigned)(EXACT_SUM / min_size(ranks, MAX_TERMS));
}

/* A signed power of two that all ranks share at this index, and that keeps every sum normal. */
static float scale(ferry_type type, size_t index)
{
    uint32_t random = hash(index, 0);
    uint32_t exponent = type == FERRY_TYPE_FP16 ? 127 - 14 + random % 22 : 1 + random % 246;
    return float_of((random & 0x80000000U) | exponent << 23);
}

static uint64_t made_up(const rank_data *data, int rank, size_t index)
{
    unsigned whole = rank == RANK_DATA_SUM ? 0 : term(data, (size_t)rank, index);
    for (int each = 0; rank == RANK_DATA_SUM && each < data->ranks; each++)
        whole += term(data, (size_t)each, index);
    if (data->type == FERRY_TYPE_INT32 || data->type == FERRY_TYPE_INT64)
        return whole;
    float value = (float)whole * scale(data->type, index);
    return data->type == FERRY_TYPE_FP64
               ? bits_of_double(value)
               : element_narrow(bits_of(value), (reduce_rule){.type = data->type});
}

static void store(unsigned char *out, size_t width, size_t index, uint64_t bits)
{
    if (width == 2)
        ((uint16_t *)out)[index] = (uint16_t)bits;
    else if (width == 4)
        ((uint32_t *)out)[index] = (uint32_t)bits;
    else
        ((uint64_t *)out)[index] = bits;
}

/* `index` is below the sample's count. */
static size_t place_in_sample(const rank_data *data, size_t stretch, int rank, size_t index)
{
    size_t place = (size_t)rank * stretch + index;
    return place < data->sample_count ? place : place - data->sample_count;
}

static uint64_t sampled(const rank_data *data, size_t stretch, int rank, size_t index)
{
    size_t place = place_in_sample(data, stretch, rank, index);
    return data->type == FERRY_TYPE_FP32 ? ((const uint32_t *)data->sample)[place]
                                         : ((const uint16_t *)data->sample)[place];
}

static uint64_t sum_of_sample(const rank_data *data, size_t stretch, size_t index)
{
    float sum = float_of(element_widen(sampled(data, stretch, 0, index), data->type));
    for (int rank = 1; rank < data->ranks; rank++)
        sum += float_of(element_widen(sampled(data, stretch, rank, index), data->type));
    return element_narrow(bits_of(sum), (reduce_rule){.type = data->type});
}

void rank_data_fill(const rank_data *data, int rank, size_t first, size_t count, unsigned char *out)
{
    size_t width = element_width(data->type);
    size_t period = data->sample_count ? data->sample_count : MADE_UP_PERIOD;
    size_t stretch = period / (size_t)data->ranks;
    size_t index = first % period;
    for (size_t i = 0; i < min_size(count, period); i++) {
        store(out, width, i,
              !data->sample_count     ? made_up(data, rank, index)
              : rank == RANK_DATA_SUM ? sum_of_sample(data, stretch, index)
                                      : sampled(data, stretch, rank, index));
        index = index + 1 < period ? index + 1 : 0;
    }
    for (size_t done = period; done < count; done += period)
        memcpy(out + done * width, out, min_size(period, count - done) * width);
}
