#include "tool/bench/ranks/rank_timer.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/stats.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/payload.h"

enum { MIN_ROUNDS = 5, MAX_BATCH = 100, SETTLING_SECONDS = 120 };

#define BATCH_SECONDS 0.004
#define SETTLING_PAUSE_NS (20 * NS_PER_MS)

const char *run_mode_name(run_mode mode)
{
    static const char *const names[MODE_COUNT] = {"blocking", "eager", "graph"};
    return names[mode];
}

static double seconds_since(int64_t start)
{
    return (double)(clock_ns() - start) / (double)NS_PER_S;
}

static size_t shift_of(size_t runs_left)
{
    return runs_left ? (1 + (runs_left - 1) % (PAYLOAD_SHIFTS - 1)) * PAYLOAD_SHIFT_STEP : 0;
}

static ferry_status run_all(void *state)
{
    const rank_variant *entry = state;
    for (size_t left = entry->batch; left-- > 0;)
        TRY(entry->run(entry->state, shift_of(left)));
    return FERRY_OK;
}

static ferry_status finish(rank_group *ranks, const rank_variant *entry)
{
    return entry->mode == MODE_BLOCKING ? FERRY_OK : rank_group_finish(ranks);
}

/* An untimed run comes first, which brings the ranks into step as a program's loop does. */
static ferry_status time_batch(rank_group *ranks, rank_variant *entry)
{
    TRY(rank_group_agree(ranks, FERRY_OK));
    TRY(entry->run(entry->state, shift_of(entry->batch)));
    TRY(finish(ranks, entry));
    int64_t start = clock_ns();
    TRY(entry->graphs.own[0] ? rank_graphs_launch(&entry->graphs, ranks) : run_all(entry));
    double returned = seconds_since(start) / ranks->own_count;
    TRY(finish(ranks, entry));
    double times[] = {seconds_since(start), returned};
    /* This also keeps the check off a card that is being timed. */
    TRY(rank_group_max(ranks, times, COUNT_OF(times)));
    entry->samples[entry->rounds] = times[0] / (double)entry->batch;
    entry->return_samples[entry->rounds] = times[1] / (double)entry->batch;
    return FERRY_OK;
}

/* Sets the samples of the current round. */
static ferry_status run_batch(rank_group *ranks, rank_variant *entry)
{
    for (int own = 0; own < ranks->own_count; own++)
        if (entry->checkers[own])
            TRY(checker_poison(entry->checkers[own], 0));
    TRY(time_batch(ranks, entry));
    for (int own = 0; own < ranks->own_count; own++) {
        bool exact = true;
        if (entry->checkers[own])
            TRY(checker_compare(entry->checkers[own], 0, &exact));
        entry->wrong_here |= !exact;
    }
    return FERRY_OK;
}

/* The library's reason contains "still" while a more direct transport waits for its proof. */
static bool awaits_proof(const rank_group *ranks)
{
    for (int peer = 0; peer < ranks->size && ranks->comms[0]; peer++) {
        ferry_peer_info info = {.size = sizeof info};
        if (ferry_comm_peer(ranks->comms[0], peer, &info) == FERRY_OK &&
            strstr(info.reason, " still "))
            return true;
    }
    return false;
}

static ferry_status settle(rank_group *ranks, rank_variant *entry)
{
    entry->batch = 1;
    for (int64_t start = clock_ns();; clock_sleep(SETTLING_PAUSE_NS)) {
        TRY(run_batch(ranks, entry));
        double waits = awaits_proof(ranks) && seconds_since(start) < SETTLING_SECONDS;
        TRY(rank_group_max(ranks, &waits, 1));
        if (waits == 0)
            return FERRY_OK;
    }
}

static ferry_status size_batch(rank_group *ranks, rank_variant *entry)
{
    entry->batch = 1;
    TRY(run_batch(ranks, entry));
    double seconds = entry->samples[0];
    entry->batch =
        seconds * MAX_BATCH < BATCH_SECONDS ? MAX_BATCH : 1 + (size_t)(BATCH_SECONDS / seconds);
    return entry->mode == MODE_GRAPH ? rank_graphs_capture(&entry->graphs, ranks, run_all, entry)
                                     : FERRY_OK;
}

static ferry_status summarise(rank_group *ranks, rank_variant *entry)
{
    entry->seconds = quantile(entry->samples, entry->rounds, 0.5);
    entry->return_seconds = quantile(entry->return_samples, entry->rounds, 0.5);
    double wrong = entry->wrong_here;
    TRY(rank_group_max(ranks, &wrong, 1));
    entry->wrong = wrong > 0;
    return FERRY_OK;
}

static ferry_status run_rounds(rank_group *ranks, rank_variant *variants, size_t count,
                               double seconds)
{
    TRY(settle(ranks, variants));
    for (size_t i = 0; i < count; i++)
        TRY(size_batch(ranks, &variants[i]));
    int64_t start = clock_ns();
    double spent = 0;
    for (size_t round = 0; round < RANK_TIMER_MAX_ROUNDS && (round < MIN_ROUNDS || spent < seconds);
         round++) {
        for (size_t turn = 0; turn < count; turn++) {
            rank_variant *entry = &variants[(round + turn) % count];
            TRY(run_batch(ranks, entry));
            entry->rounds++;
        }
        spent = seconds_since(start);
        TRY(rank_group_max(ranks, &spent, 1));
    }
    for (size_t i = 0; i < count; i++)
        TRY(summarise(ranks, &variants[i]));
    return FERRY_OK;
}

ferry_status rank_timer_run(rank_group *ranks, rank_variant *variants, size_t count, double seconds)
{
    ferry_status status = run_rounds(ranks, variants, count, seconds);
    for (size_t i = 0; i < count; i++)
        rank_graphs_close(&variants[i].graphs);
    return status;
}
