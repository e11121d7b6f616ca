/*
 * The interleaved timer. Variants take turns round by round, so that drifting clocks and noisy
 * neighbours affect them alike, and every run is checked outside its timed span.
 */
#ifndef FERRY_TOOL_BENCH_TIMER_H
#define FERRY_TOOL_BENCH_TIMER_H

#include "tool/bench/checker.h"

enum { TIMER_CAPACITY = 64, VARIANT_SETTINGS = 3 };

typedef struct timing {
    const char *name;
    char label[64]; /* tells apart variants of one name; may be empty */
    double seconds; /* the median, from the call to completion */
    double cores;   /* the process's CPU time over wall time */
    size_t rounds;
    bool wrong; /* some run delivered a wrong byte */
} timing;

typedef struct variant variant;

/* `shift` is where in the payload this run starts. */
typedef ferry_status variant_step(const variant *self, size_t shift);

struct variant {
    timing timing;         /* the caller names it, and the timer fills in the rest */
    variant_step *run;     /* returns when the bytes have arrived */
    variant_step *prepare; /* not timed; may be NULL */
    void *state;
    size_t setting[VARIANT_SETTINGS];
    checker *checker;
    bool costly; /* runs in one round of three */
    int64_t last_ns;
};

typedef struct timer {
    variant variants[TIMER_CAPACITY];
    size_t count;
    size_t runs;
} timer;

/* Rounds go on until `seconds` have passed, within these bounds. */
typedef struct timer_limits {
    size_t min_rounds;
    size_t max_rounds;
    double seconds;
} timer_limits;

ferry_status timer_add(timer *self, const variant *entry);

/* Checked rounds whose times are not kept. */
ferry_status timer_warm(timer *self, size_t rounds);
ferry_status timer_run(timer *self, timer_limits limits);

/*
 * Times the variants of a sweep briefly, and adds the fastest two to `comparison`, since so short a
 * timing can misjudge a close call. A variant that delivered wrong bytes goes first, to be
 * reported.
 */
ferry_status timer_pick_fastest(timer *sweep, double seconds, timer *comparison);

/* The fastest variant of that name, or one that was wrong. NULL if there is none. */
const timing *timer_best(const timer *self, const char *name);

#endif
