#include "probe/pattern.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "route/route.h"

/* Peer writes have been seen to fail only beyond the first tens of MiB. */
#define GPU_PATTERN_SIZE (128 * MIB)
#define CPU_PATTERN_SIZE (8 * MIB)
#define PIECE_SIZE (2 * MIB)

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

/* The part of the range that starts `done` bytes in, and is small enough to stay in the cache. */
static pattern_range piece_of(const pattern_range *range, size_t done)
{
    pattern_range piece = *range;
    piece.offset += done;
    piece.size = min_size(PIECE_SIZE, range->size - done);
    return piece;
}

ferry_status pattern_write(const pattern_range *range, pattern written)
{
    uint64_t *words = range->words;
    for (size_t done = 0; done < range->size; done += PIECE_SIZE) {
        pattern_range piece = piece_of(range, done);
        pattern part = pattern_from(written, done);
        for (size_t i = 0, count = piece.size / sizeof *words; i < count; i++)
            words[i] = word_of(part, i);
        TRY(exchange_with_host(&piece, SIDE_SRC));
    }
    return FERRY_OK;
}

/* What a check looks for, and the wrong words that it has found so far. */
typedef struct comparison {
    pattern expected, before;
    size_t margin, count;
    size_t first_wrong, wrong, unwritten;
} comparison;

/* The word at `index` as it should be: in the margins, the bytes from before the copy. */
static uint64_t word_with_margins(const comparison *c, size_t index)
{
    uint64_t word = word_of(c->expected, index);
    uint64_t old = word_of(c->before, index);
    size_t tail = sizeof word - c->margin;
    if (index == 0)
        memcpy(&word, &old, c->margin);
    if (index == c->count - 1)
        memcpy((char *)&word + tail, (char *)&old + tail, c->margin);
    return word;
}

/* `words` are those from `start` on. */
static void compare(comparison *c, const uint64_t *words, size_t start, size_t count)
{
    pattern expected = c->expected;
    uint64_t differences = (words[0] ^ word_with_margins(c, start)) |
                           (words[count - 1] ^ word_with_margins(c, start + count - 1));
    for (size_t i = 1; i + 1 < count; i++)
        differences |= words[i] ^ word_of(expected, start + i);
    for (size_t i = 0; differences && i < count; i++) {
        if (words[i] == word_with_margins(c, start + i))
            continue;
        if (c->wrong++ == 0)
            c->first_wrong = start + i;
        c->unwritten += words[i] == word_of(c->before, start + i);
    }
}

ferry_status pattern_check(const pattern_range *range, pattern expected, pattern before,
                           size_t margin)
{
    const size_t word_size = sizeof *range->words;
    comparison c = {
        .expected = expected, .before = before, .margin = margin, .count = range->size / word_size};
    for (size_t done = 0; done < range->size; done += PIECE_SIZE) {
        pattern_range piece = piece_of(range, done);
        TRY(exchange_with_host(&piece, SIDE_DST));
        compare(&c, piece.words, done / word_size, piece.size / word_size);
    }
    if (c.wrong == 0)
        return FERRY_OK;
    return fail(FERRY_BROKEN_ROUTE, "%s of a %s test copy %s, from offset %s on",
                text_of_size(c.wrong * word_size).text, text_of_size(range->size).text,
                c.unwritten == c.wrong ? "never arrived" : "arrived wrong",
                text_of_size(range->offset + c.first_wrong * word_size).text);
}
