/*
 * The interleaved timer. Contenders take turns round by round, so that drifting clocks and noisy
 * neighbours affect them alike, and every run is checked outside its timed span.
 */
#ifndef FERRY_TOOL_BENCH_RACE_H
#define FERRY_TOOL_BENCH_RACE_H

#include "tool/bench/checker.h"

enum { RACE_CAPACITY = 64, CONTENDER_SETTINGS = 3 };

typedef struct timing {
    const char *name;
    char variant[64]; /* tells apart contenders of one name; may be empty */
    double seconds;   /* the median, from the call to completion */
    double cores;     /* the process's CPU time over wall time */
    size_t rounds;
    bool wrong; /* some run delivered a wrong byte */
} timing;

typedef struct contender contender;

/* `shift` is where in the payload this run starts. */
typedef ferry_status contender_step(const contender *self, size_t shift);

struct contender {
    timing timing;           /* the caller names it, and the race fills in the rest */
    contender_step *run;     /* returns when the bytes have arrived */
    contender_step *prepare; /* not timed; may be NULL */
    void *state;
    size_t setting[CONTENDER_SETTINGS];
    checker *checker;
    bool costly; /* runs in one round of three */
    int64_t last_ns;
};

typedef struct race {
    contender contenders[RACE_CAPACITY];
    size_t count;
    size_t runs;
} race;

/* Rounds go on until `seconds` have passed, within these bounds. */
typedef struct race_limits {
    size_t least_rounds;
    size_t most_rounds;
    double seconds;
} race_limits;

ferry_status race_add(race *self, const contender *entry);

/* Checked rounds whose times are not kept. */
ferry_status race_warm(race *self, size_t rounds);
ferry_status race_run(race *self, race_limits limits);

/*
 * Races the variants of a sweep briefly, and adds the fastest two to `final`, as so short a heat
 * can misjudge a close call. A variant that delivered wrong bytes goes first, to be reported.
 */
ferry_status race_qualify(race *heat, double seconds, race *final);

/* The fastest contender of that name, or one that was wrong. NULL if there is none. */
const timing *race_best(const race *self, const char *name);

#endif
