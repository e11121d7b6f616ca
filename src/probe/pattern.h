/*
 * The test pattern of every proof, and reading and writing it by the driver's own copies to and
 * from plain host memory, which share nothing with a route under test. No word of a pattern
 * repeats.
 */
#ifndef FERRY_PROBE_PATTERN_H
#define FERRY_PROBE_PATTERN_H

#include "engine/engine.h"
#include "layout/copy_desc.h"
#include "plan/plan.h"

typedef struct pattern {
    uint64_t seed;     /* word i is a function of seed + i */
    bool like_weights; /* its exponents compress as those of trained bf16 weights do */
} pattern;

/* The pattern from `bytes` on, which is a multiple of 8. */
static inline pattern pattern_from(pattern whole, size_t bytes)
{
    return (pattern){whole.seed + bytes / sizeof(uint64_t), whole.like_weights};
}

/* `size` bytes of `memory` at `offset`, and as many bytes of host memory to work in. */
typedef struct pattern_range {
    engine *engine;
    const allocation *memory;
    size_t offset, size; /* multiples of 8 */
    uint64_t *words;
} pattern_range;

/* The size of a proof's largest copy on this device. */
size_t pattern_size_for(const device *on);

/* A helper takes a device only if this many times that size is free. */
enum { PROOF_ROOM_FACTOR = 4 };

ferry_status pattern_write(const pattern_range *range, pattern written);

/*
 * FERRY_BROKEN_ROUTE unless the range holds `expected`, except that `margin` bytes at each end,
 * fewer than 8, still hold `before`.
 */
ferry_status pattern_check(const pattern_range *range, pattern expected, pattern before,
                           size_t margin);

/* For a step that tries no route, such as starting a driver or filling a buffer. */
enum { SETUP_LIMIT_MS = 60000 };

/*
 * Runs one transfer on this thread. After FERRY_TIMEOUT, or any failure that sets `*hung`, a device
 * may still use the memory. A suspension of the process does not count against the limit.
 */
ferry_status run_test_copy(engine *e, const copy_desc *desc, const plan *chosen, int64_t limit_ms,
                           bool *hung);

#endif
