/* The timer for work that takes several ranks. Its variants take turns round by round. */
#ifndef FERRY_TOOL_BENCH_RANKS_RANK_TIMER_H
#define FERRY_TOOL_BENCH_RANKS_RANK_TIMER_H

#include "tool/bench/checker.h"
#include "tool/bench/ranks/rank_graphs.h"

enum { RANK_TIMER_MAX_ROUNDS = 200 };

typedef enum run_mode {
    MODE_BLOCKING, /* each run waits for its result */
    MODE_EAGER,    /* runs only enqueue, on the outgoing queues, and a batch is waited for */
    MODE_GRAPH,    /* such a batch is captured once, and launched */
    MODE_COUNT
} run_mode;

enum { ENQUEUED_MODES = 1 << MODE_EAGER | 1 << MODE_GRAPH };

/* "blocking", "eager" or "graph". */
const char *run_mode_name(run_mode mode);

typedef struct rank_variant {
    /*
     * This process's part of a run, whose sources start `shift` bytes into their buffers. Only the
     * last run of a batch has the shift 0 that the checker expects, so stale bytes cannot pass.
     */
    ferry_status (*run)(void *state, size_t shift);
    void *state;
    run_mode mode;
    checker *checkers[MAX_OWN_RANKS]; /* NULL for an own rank that receives nothing */

    /* Equal on all ranks. */
    double seconds;        /* the median over the rounds of the slowest rank's mean */
    double return_seconds; /* likewise, until one rank's call has returned */
    size_t rounds;
    bool wrong;      /* on some rank */
    bool wrong_here; /* on this rank; the only field that differs by rank */

    size_t batch;
    rank_graphs graphs;
    double samples[RANK_TIMER_MAX_ROUNDS], return_samples[RANK_TIMER_MAX_ROUNDS];
} rank_variant;

/*
 * Every rank calls it with the same variants, of which the first runs until the communicator's
 * proofs have ended. Wrong bytes are a result and no failure.
 */
ferry_status rank_timer_run(rank_group *ranks, rank_variant *variants, size_t count,
                            double seconds);

#endif
