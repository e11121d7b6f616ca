#include "tool/bench/pattern.h"

#include <stdlib.h>

#include <gpuferry/explain.h>

#include "base/clock.h"
#include "base/stats.h"
#include "tool/bench/bench_buffers.h"
#include "tool/bench/library.h"
#include "tool/bench/payload.h"

enum { MIN_ROUNDS = 5, MAX_ROUNDS = 200 };

typedef struct flow_state {
    pattern_flow *flow;
    bench_buffers buffers;
    ferry_request *request; /* while it runs */
    double seconds;         /* of the latest run */
    double alone[MAX_ROUNDS], loaded[MAX_ROUNDS];
} flow_state;

/* Releases the flow's request once its transfer has ended, whether it succeeded or not. */
static ferry_status poll_flow(flow_state *self, int64_t start)
{
    bool done = false;
    ferry_status status = from_library(ferry_request_test(self->request, &done));
    if (status == FERRY_OK && !done)
        return FERRY_OK;
    self->seconds = (double)(clock_ns() - start) / (double)NS_PER_S;
    ferry_report report = {.size = sizeof report};
    if (status == FERRY_OK)
        status = from_library(ferry_request_report(self->request, &report));
    self->flow->route = report.route;
    ferry_request_release(self->request);
    self->request = NULL;
    return status;
}

static ferry_status await_all(flow_state *states, size_t count, int64_t start)
{
    backoff idle = {0};
    for (size_t running = count; running > 0;) {
        running = 0;
        for (size_t i = 0; i < count; i++) {
            if (states[i].request)
                TRY(poll_flow(&states[i], start));
            running += states[i].request != NULL;
        }
        if (running)
            backoff_pause(&idle);
    }
    return FERRY_OK;
}

/* The transfer that starts first changes with `turn`, so that none always has a head start. */
static ferry_status run_together(flow_state *states, size_t count, size_t turn)
{
    size_t shift = turn % PAYLOAD_SHIFTS * PAYLOAD_SHIFT_STEP;
    for (size_t i = 0; i < count; i++)
        TRY(checker_poison(&states[i].buffers.checker, shift));
    int64_t start = clock_ns();
    for (size_t i = 0; i < count; i++) {
        flow_state *each = &states[(turn / 2 + i) % count];
        const bench_buffers *on = &each->buffers;
        TRY(from_library(ferry_copy_async(on->dst, 0, on->src, shift, on->size,
                                          &each->flow->options, &each->request)));
    }
    TRY(await_all(states, count, start));
    for (size_t i = 0; i < count; i++) {
        bool exact = false;
        TRY(checker_compare(&states[i].buffers.checker, shift, &exact));
        states[i].flow->wrong |= !exact;
    }
    return FERRY_OK;
}

/* Solo runs alternate with concurrent ones, so that a drift in the machine's speed affects both. */
static ferry_status run_round(flow_state *states, size_t count, size_t round, double *longest)
{
    for (size_t i = 0; i < count; i++) {
        TRY(run_together(&states[i], 1, 2 * round));
        states[i].alone[round] = states[i].seconds;
    }
    TRY(run_together(states, count, 2 * round + 1));
    *longest = 0;
    for (size_t i = 0; i < count; i++) {
        states[i].loaded[round] = states[i].seconds;
        if (states[i].seconds > *longest)
            *longest = states[i].seconds;
    }
    return FERRY_OK;
}

static ferry_status run_rounds(pattern_group *group, flow_state *states, double seconds)
{
    double longest[MAX_ROUNDS];
    TRY(run_together(states, group->count, 1)); /* makes the rings and turns peer access on */
    int64_t deadline = clock_ns() + (int64_t)(seconds * (double)NS_PER_S);
    size_t rounds = 0;
    for (; rounds < MIN_ROUNDS || (rounds < MAX_ROUNDS && clock_ns() < deadline); rounds++)
        TRY(run_round(states, group->count, rounds, &longest[rounds]));
    for (size_t i = 0; i < group->count; i++) {
        group->flows[i].alone_seconds = median(states[i].alone, rounds);
        group->flows[i].loaded_seconds = median(states[i].loaded, rounds);
    }
    group->seconds = median(longest, rounds);
    group->rounds = rounds;
    return FERRY_OK;
}

static ferry_status open_flow(flow_state *self, pattern_flow *flow, size_t size,
                              const unsigned char *payload)
{
    self->flow = flow;
    self->buffers = (bench_buffers){
        .from = flow->from, .to = flow->to, .size = size, .payload = payload, .pinned_host = true};
    TRY(bench_buffers_open(&self->buffers));
    return from_library(ferry_prove(self->buffers.dst, self->buffers.src, 0));
}

ferry_status pattern_measure(pattern_group *group, const unsigned char *payload, double seconds)
{
    flow_state *states = calloc(group->count, sizeof *states);
    if (!states)
        return fail(FERRY_NO_MEMORY, "no host memory for timings");
    ferry_status status = FERRY_OK;
    for (size_t i = 0; i < group->count && status == FERRY_OK; i++)
        status = open_flow(&states[i], &group->flows[i], group->size, payload);
    if (status == FERRY_OK)
        status = run_rounds(group, states, seconds);
    for (size_t i = 0; i < group->count; i++) {
        ferry_request_release(states[i].request);
        bench_buffers_close(&states[i].buffers);
    }
    free(states);
    return status;
}
