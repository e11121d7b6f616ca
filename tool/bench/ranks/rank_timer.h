/* The timer for work that takes several ranks. Its variants take turns round by round. */
#ifndef FERRY_TOOL_BENCH_RANKS_RANK_TIMER_H
#define FERRY_TOOL_BENCH_RANKS_RANK_TIMER_H

#include "tool/bench/checker.h"
#include "tool/bench/ranks/rank_group.h"

enum { RANK_TIMER_MAX_ROUNDS = 200 };

typedef struct rank_variant {
    /*
     * This rank's part of one run, whose sources start `shift` bytes into their buffers. Only the
     * last run of a batch has the shift 0 that the checker expects, so stale bytes cannot pass.
     */
    ferry_status (*run)(void *state, size_t shift);
    void *state;
    checker *checker; /* NULL where this rank receives nothing */

    /* Equal on all ranks. */
    double seconds; /* the median over the rounds of the slowest rank's mean */
    size_t rounds;
    bool wrong;      /* on some rank */
    bool wrong_here; /* on this rank; the only field that differs by rank */

    size_t batch;
    double samples[RANK_TIMER_MAX_ROUNDS];
} rank_variant;

/*
 * Every rank calls it with the same variants, of which the first uses the communicator. That one
 * runs until its transports' proofs have ended. Wrong bytes are a result and no failure.
 */
ferry_status rank_timer_run(rank_group *ranks, rank_variant *variants, size_t count,
                            double seconds);

#endif
