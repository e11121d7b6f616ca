#include "probe/pattern.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "route/route.h"

/* Peer writes have been seen to fail only beyond the first tens of MiB. */
#define GPU_PATTERN_SIZE (128 * MIB)
#define CPU_PATTERN_SIZE (8 * MIB)

size_t pattern_size_for(const device *on)
{
    if (on->kind == FERRY_DEVICE_CPU && on->backend != &host_backend)
        return CPU_PATTERN_SIZE;
    return min_size(GPU_PATTERN_SIZE, max_size(on->memory_bytes / 8 / MIB, 1) * MIB);
}

ferry_status run_test_copy(engine *e, const copy_desc *desc, const plan *chosen, int64_t limit_ms,
                           bool *hung)
{
    enum { SLICE_MS = 50 };
    transfer copy;
    transfer_init(&copy, e, desc, chosen);
    route_build(&copy);
    /* A pageable ring would prove nothing about pinning, and time the job's limits. */
    copy.needs_pinning = copy.ring_count > 0;
    ferry_status status;
    countdown limit = countdown_start(limit_ms);
    do
        status = transfer_wait(&copy, clock_deadline(SLICE_MS));
    while (!transfer_ended(&copy) && !countdown_expired(&limit));
    *hung = copy.state != TRANSFER_DRAINED;
    return status;
}

static ferry_status exchange_with_host(const pattern_range *range, side host_side)
{
    allocation host = {.endpoint = range->engine->host, .base = range->words, .size = range->size};
    copy_desc in = {range->memory, &host, range->offset, 0, range->size, NULL};
    copy_desc out = {&host, range->memory, 0, range->offset, range->size, NULL};
    plan chosen = plan_single_copy(range->size);
    bool hung;
    return run_test_copy(range->engine, host_side == SIDE_SRC ? &in : &out, &chosen, SETUP_LIMIT_MS,
                         &hung);
}

static inline uint64_t word_of(pattern whole, size_t index)
{
    const uint64_t halves = UINT64_C(0x0001000100010001);
    uint64_t position = whole.seed + index;
    uint64_t word = position * UINT64_C(0x9E3779B97F4A7C15);
    if (!whole.like_weights || position % 256 == 0)
        return word;
    /* Six exponents, which code to as many bits as those of trained weights. */
    uint64_t dice = word >> 7;
    uint64_t exponents = (dice & halves) + (dice >> 1 & halves) + (dice >> 2 & halves) +
                         (dice >> 3 & halves) + (dice >> 4 & halves);
    return (word & halves * 0x807F) | (halves * 120 + exponents) << 7;
}

ferry_status pattern_write(const pattern_range *range, pattern written)
{
    uint64_t *words = range->words;
    for (size_t i = 0, count = range->size / sizeof *words; i < count; i++)
        words[i] = word_of(written, i);
    return exchange_with_host(range, SIDE_SRC);
}

/* Puts the expected bytes in place of margins that are intact, and spoils those that are not. */
static void fold_margins(uint64_t *words, size_t count, pattern expected, pattern before,
                         size_t margin)
{
    uint64_t first = word_of(expected, 0) ^ word_of(before, 0);
    uint64_t last = word_of(expected, count - 1) ^ word_of(before, count - 1);
    memset((char *)&first + margin, 0, sizeof first - margin);
    memset(&last, 0, sizeof last - margin);
    words[0] ^= first;
    words[count - 1] ^= last;
}

ferry_status pattern_check(const pattern_range *range, pattern expected, pattern before,
                           size_t margin)
{
    uint64_t *words = range->words;
    size_t count = range->size / sizeof *words;
    size_t first = 0;
    TRY(exchange_with_host(range, SIDE_DST));
    bool ends_untouched =
        words[0] == word_of(before, 0) && words[count - 1] == word_of(before, count - 1);
    fold_margins(words, count, expected, before, margin);
    while (first < count && words[first] == word_of(expected, first))
        first++;
    if (first == count)
        return FERRY_OK;

    size_t wrong = 0;
    size_t unwritten = 0;
    for (size_t i = first; i < count; i++) {
        wrong += words[i] != word_of(expected, i);
        unwritten +=
            words[i] == word_of(before, i) || (ends_untouched && (i == 0 || i == count - 1));
    }
    return fail(FERRY_BROKEN_ROUTE, "%s of a %s test copy %s, from offset %s on",
                text_of_size(wrong * sizeof *words).text, text_of_size(range->size).text,
                unwritten == wrong ? "never arrived" : "arrived wrong",
                text_of_size(range->offset + first * sizeof *words).text);
}
