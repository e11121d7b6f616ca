#include "tool/bench/timer.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/stats.h"
#include "base/util.h"
#include "tool/bench/payload.h"

enum { COSTLY_PERIOD = 3, FINALISTS = 2, SWEEP_MIN_ROUNDS = 3, SWEEP_MAX_ROUNDS = 50 };

#define PRIMED_BELOW_NS (3 * NS_PER_MS)

typedef struct sample {
    int64_t ns;
    int64_t cpu_ns;
    int64_t cpu_span_ns; /* includes reading the CPU clock, which is a system call */
} sample;

static int64_t cpu_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static ferry_status time_run(const variant *entry, size_t shift, sample *taken)
{
    int64_t span_start = clock_ns();
    int64_t cpu_start = cpu_clock_ns();
    int64_t start = clock_ns();
    ferry_status status = entry->run(entry, shift);
    taken->ns = clock_ns() - start;
    taken->cpu_ns = cpu_clock_ns() - cpu_start;
    taken->cpu_span_ns = clock_ns() - span_start;
    return status;
}

static size_t next_shift(timer *self)
{
    return self->runs++ % PAYLOAD_SHIFTS * PAYLOAD_SHIFT_STEP;
}

/*
 * Every short run follows an untimed one of its own, on other bytes, as in a program's loop.
 * Otherwise variants that share streams and code would keep each other warm, and the rest not.
 */
static ferry_status run_checked(timer *self, variant *entry, sample *taken)
{
    if (entry->last_ns < PRIMED_BELOW_NS)
        TRY(entry->run(entry, next_shift(self)));
    size_t shift = next_shift(self);
    bool exact = false;
    if (entry->prepare)
        TRY(entry->prepare(entry, shift));
    TRY(checker_poison(entry->checker, shift));
    TRY(time_run(entry, shift, taken));
    TRY(checker_compare(entry->checker, shift, &exact));
    entry->timing.wrong |= !exact;
    entry->last_ns = taken->ns;
    return FERRY_OK;
}

ferry_status timer_add(timer *self, const variant *entry)
{
    if (self->count == TIMER_CAPACITY)
        return fail(FERRY_INVALID, "a timer takes at most %d variants", TIMER_CAPACITY);
    self->variants[self->count++] = *entry;
    return FERRY_OK;
}

ferry_status timer_warm(timer *self, size_t rounds)
{
    sample ignored;
    for (size_t round = 0; round < rounds; round++)
        for (size_t i = 0; i < self->count; i++)
            if (round == 0 || !self->variants[i].costly)
                TRY(run_checked(self, &self->variants[i], &ignored));
    return FERRY_OK;
}

/* The order rotates and alternates in direction, so that nobody always follows the same variant. */
static ferry_status run_round(timer *self, size_t round, sample *samples, size_t samples_each)
{
    for (size_t turn = 0; turn < self->count; turn++) {
        size_t index = (round + (round % 2 ? self->count - turn : turn)) % self->count;
        variant *entry = &self->variants[index];
        if (entry->costly && round % COSTLY_PERIOD != 0)
            continue;
        TRY(run_checked(self, entry, &samples[index * samples_each + entry->timing.rounds++]));
    }
    return FERRY_OK;
}

/* `scratch` has room for a value from each round. */
static void summarise(timing *result, const sample *samples, double *scratch)
{
    int64_t cpu_ns = 0;
    int64_t span_ns = 1;
    for (size_t i = 0; i < result->rounds; i++) {
        scratch[i] = (double)samples[i].ns;
        cpu_ns += samples[i].cpu_ns;
        span_ns += samples[i].cpu_span_ns;
    }
    double ns = median(scratch, result->rounds);
    result->seconds = (ns > 1 ? ns : 1) / (double)NS_PER_S;
    result->cores = (double)cpu_ns / (double)span_ns;
}

ferry_status timer_run(timer *self, timer_limits limits)
{
    if (self->count == 0)
        return FERRY_OK;
    sample *samples = calloc(self->count * limits.max_rounds, sizeof *samples);
    double *scratch = calloc(limits.max_rounds, sizeof *scratch);
    if (!samples || !scratch) {
        free(scratch);
        free(samples);
        return fail(FERRY_NO_MEMORY, "no host memory for timings");
    }
    for (size_t i = 0; i < self->count; i++)
        self->variants[i].timing.rounds = 0;

    int64_t deadline = clock_ns() + (int64_t)(limits.seconds * (double)NS_PER_S);
    ferry_status status = FERRY_OK;
    for (size_t round = 0; status == FERRY_OK && round < limits.max_rounds; round++) {
        if (round >= limits.min_rounds && clock_ns() > deadline)
            break;
        status = run_round(self, round, samples, limits.max_rounds);
    }
    for (size_t i = 0; status == FERRY_OK && i < self->count; i++)
        summarise(&self->variants[i].timing, &samples[i * limits.max_rounds], scratch);
    free(scratch);
    free(samples);
    return status;
}

static int by_rank(const void *a, const void *b)
{
    const timing *first = &((const variant *)a)->timing;
    const timing *second = &((const variant *)b)->timing;
    if (first->wrong != second->wrong)
        return first->wrong ? -1 : 1;
    return (first->seconds > second->seconds) - (first->seconds < second->seconds);
}

ferry_status timer_pick_fastest(timer *sweep, double seconds, timer *comparison)
{
    if (sweep->count > FINALISTS) {
        TRY(timer_run(sweep, (timer_limits){SWEEP_MIN_ROUNDS, SWEEP_MAX_ROUNDS, seconds}));
        qsort(sweep->variants, sweep->count, sizeof *sweep->variants, by_rank);
    }
    for (size_t i = 0; i < min_size(sweep->count, FINALISTS); i++)
        TRY(timer_add(comparison, &sweep->variants[i]));
    return FERRY_OK;
}

const timing *timer_best(const timer *self, const char *name)
{
    const variant *best = NULL;
    for (size_t i = 0; i < self->count; i++) {
        const variant *entry = &self->variants[i];
        if (strcmp(entry->timing.name, name) == 0 && (!best || by_rank(entry, best) < 0))
            best = entry;
    }
    return best ? &best->timing : NULL;
}
