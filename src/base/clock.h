/* Monotonic time, and waiting for something that can only be polled. */
#ifndef FERRY_BASE_CLOCK_H
#define FERRY_BASE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define NO_DEADLINE INT64_MAX

int64_t clock_ns(void);
void clock_sleep(int64_t ns);

/* The time `timeout_ms` from now; NO_DEADLINE if that is negative or out of range. */
int64_t clock_deadline(int64_t timeout_ms);

/*
 * A time limit that stands still while the process does not run, so that a job which is suspended
 * and resumed does not take the pause for a hang. Poll it several times a second.
 */
typedef struct countdown {
    int64_t left, polled_at;
} countdown;

countdown countdown_start(int64_t timeout_ms);
bool countdown_expired(countdown *limit);

/* Zero it at the start, and again whenever the awaited work moves. */
typedef struct backoff {
    int64_t idle_since;
} backoff;

/* Spins at first, then yields, then sleeps for a small share of the time waited so far. */
void backoff_pause(backoff *state);

#endif
