/* The timer for work that takes several ranks. Its entrants take turns round by round. */
#ifndef FERRY_TOOL_BENCH_RANKS_BOUT_H
#define FERRY_TOOL_BENCH_RANKS_BOUT_H

#include "tool/bench/checker.h"
#include "tool/bench/ranks/team.h"

enum { BOUT_MAX_ROUNDS = 200 };

typedef struct entrant {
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
    bool wrong_here; /* this one alone differs between ranks */

    size_t batch;
    double samples[BOUT_MAX_ROUNDS];
} entrant;

/*
 * Every rank calls it with the same entrants, of which the first uses the communicator. That one
 * runs until its transports' proofs have ended. Wrong bytes are a result and no failure.
 */
ferry_status bout_run(team *ranks, entrant *entrants, size_t count, double seconds);

#endif
