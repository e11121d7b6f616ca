/* Floating-point data that compresses as a model's weights do. */
#ifndef FERRY_TESTS_WEIGHTS_H
#define FERRY_TESTS_WEIGHTS_H

#include <gpuferry.h>

static inline size_t element_size(ferry_type type)
{
    return type == FERRY_TYPE_FP32 ? 4 : 2;
}

/* Keeps the signs and mantissas of random bytes, and makes each lower exponent half as likely. */
static inline void make_weight_like(unsigned char *bytes, size_t size, ferry_type type)
{
    unsigned shift = type == FERRY_TYPE_FP16 ? 10 : 7;
    unsigned mask = type == FERRY_TYPE_FP16 ? 0x1F : 0xFF;
    for (size_t end = element_size(type); end <= size; end += element_size(type)) {
        unsigned high = bytes[end - 2] | (unsigned)bytes[end - 1] << 8;
        unsigned exponent = mask / 2 - (unsigned)__builtin_ctz((high >> shift & mask) | (mask + 1));
        high = (high & ~(mask << shift)) | exponent << shift;
        bytes[end - 2] = (unsigned char)high;
        bytes[end - 1] = (unsigned char)(high >> 8);
    }
}

#endif
