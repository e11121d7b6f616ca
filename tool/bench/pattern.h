/* Transfers that start together, timed beside each of them alone. */
#ifndef FERRY_TOOL_BENCH_PATTERN_H
#define FERRY_TOOL_BENCH_PATTERN_H

#include "tool/bench/bench_device.h"

typedef struct pattern_flow {
    /* Set by the caller. An end that is the host is pinned for the other. */
    bench_device *from, *to;
    ferry_copy_options options;

    ferry_route route;
    double alone_seconds;  /* medians */
    double loaded_seconds; /* from the start of the first transfer until this one has ended */
    bool wrong;            /* some run delivered a wrong byte */
} pattern_flow;

typedef struct pattern_group {
    /* Set by the caller. */
    pattern_flow *flows;
    size_t count;
    size_t size; /* of each transfer */

    double seconds; /* the median until the last transfer has ended */
    size_t rounds;
} pattern_group;

/*
 * Waits for the pairs' proofs, then spends about `seconds` on rounds. `payload` has PAYLOAD_SLACK
 * bytes beyond the size. Wrong bytes are a result and no failure.
 */
ferry_status pattern_measure(pattern_group *group, const unsigned char *payload, double seconds);

#endif
