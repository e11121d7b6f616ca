#include "tool/bench/payload.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

/* Each word is a hash of its position, so that a misplaced chunk differs at any distance. */
static void fill_random(uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t word = (i + 1) * UINT64_C(0x9e3779b97f4a7c15);
        word = (word ^ word >> 31) * UINT64_C(0xd6e8feb86659fd93);
        word ^= word >> 32;
        /* Sets the top bit of each zero byte. */
        words[i] =
            word | ((word - UINT64_C(0x0101010101010101)) & ~word & UINT64_C(0x8080808080808080));
    }
}

static void fill_repeating(unsigned char *bytes, size_t size, const void *sample,
                           size_t sample_size)
{
    size_t filled = min_size(size, sample_size);
    memcpy(bytes, sample, filled);
    for (; filled < size; filled *= 2)
        memcpy(bytes + filled, bytes, min_size(filled, size - filled));
}

ferry_status payload_create(size_t size, const void *sample, size_t sample_size,
                            unsigned char **payload)
{
    size_t words = size / sizeof(uint64_t) + PAYLOAD_SLACK / sizeof(uint64_t) + 1;
    void *bytes = calloc(words, sizeof(uint64_t));
    if (!bytes)
        return fail(FERRY_NO_MEMORY, "no host memory for a payload of %s", text_of_size(size).text);
    if (sample_size)
        fill_repeating(bytes, size + PAYLOAD_SLACK, sample, sample_size);
    else
        fill_random(bytes, words);
    *payload = bytes;
    return FERRY_OK;
}
