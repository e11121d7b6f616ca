/*
 * The bytes that a bench copies.
 *
 * Successive copies start at different shifts into the payload. Otherwise what one copy left in a
 * staging buffer would be right for the next, and a missing wait would go unnoticed.
 */
#ifndef FERRY_TOOL_BENCH_PAYLOAD_H
#define FERRY_TOOL_BENCH_PAYLOAD_H

#include <gpuferry.h>

enum {
    PAYLOAD_SHIFT_STEP = 4096,
    PAYLOAD_SHIFTS = 13,
    PAYLOAD_SLACK = PAYLOAD_SHIFT_STEP * (PAYLOAD_SHIFTS - 1)
};

/*
 * Allocates `size` + PAYLOAD_SLACK bytes, for free(): `sample` repeated or, if `sample_size` is 0,
 * pseudo-random bytes of which none is zero.
 */
ferry_status payload_create(size_t size, const void *sample, size_t sample_size,
                            unsigned char **payload);

#endif
