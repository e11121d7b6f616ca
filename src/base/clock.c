#include "base/clock.h"

#include <sched.h>
#include <time.h>

#define SPIN_NS (50 * NS_PER_US)
#define YIELD_NS (4 * NS_PER_MS)
#define MAX_SLEEP_NS (500 * NS_PER_US)

int64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void clock_sleep(int64_t ns)
{
    struct timespec span = {.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
    nanosleep(&span, NULL);
}

int64_t clock_deadline(int64_t timeout_ms)
{
    int64_t now = clock_ns();
    if (timeout_ms < 0 || timeout_ms > (NO_DEADLINE - now) / NS_PER_MS)
        return NO_DEADLINE;
    return now + timeout_ms * NS_PER_MS;
}

void backoff_pause(backoff *state)
{
    int64_t now = clock_ns();
    if (!state->idle_since)
        state->idle_since = now;
    int64_t idle = now - state->idle_since;
    if (idle < SPIN_NS)
        return;
    if (idle < YIELD_NS)
        sched_yield();
    else
        clock_sleep(idle / 256 < MAX_SLEEP_NS ? idle / 256 : MAX_SLEEP_NS);
}

countdown countdown_start(int64_t timeout_ms)
{
    return (countdown){timeout_ms * NS_PER_MS, clock_ns()};
}

bool countdown_expired(countdown *limit)
{
    const int64_t longest_step = 200 * NS_PER_MS;
    int64_t now = clock_ns();
    int64_t step = now - limit->polled_at;
    limit->left -= step < longest_step ? step : longest_step;
    limit->polled_at = now;
    return limit->left < 0;
}
