#include "tool/bench/ranks/rank_timer.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/stats.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/payload.h"

enum { MIN_ROUNDS = 5, MAX_BATCH = 64, SETTLING_SECONDS = 120 };

#define BATCH_SECONDS 0.004
#define SETTLING_PAUSE_NS (20 * NS_PER_MS)

static double seconds_since(int64_t start)
{
    return (double)(clock_ns() - start) / (double)NS_PER_S;
}

static size_t shift_of(size_t runs_left)
{
    return runs_left ? (1 + (runs_left - 1) % (PAYLOAD_SHIFTS - 1)) * PAYLOAD_SHIFT_STEP : 0;
}

/* An untimed run comes first, which brings the ranks into step as a program's loop does. */
static ferry_status run_batch(rank_group *ranks, rank_variant *entry, double *seconds)
{
    if (entry->checker)
        TRY(checker_poison(entry->checker, 0));
    TRY(rank_group_agree(ranks, FERRY_OK));
    TRY(entry->run(entry->state, shift_of(entry->batch)));
    int64_t start = clock_ns();
    for (size_t left = entry->batch; left-- > 0;)
        TRY(entry->run(entry->state, shift_of(left)));
    *seconds = seconds_since(start) / (double)entry->batch;
    TRY(rank_group_max(ranks, seconds,
                       1)); /* also keeps the check off a card that is being timed */

    bool exact = true;
    if (entry->checker)
        TRY(checker_compare(entry->checker, 0, &exact));
    entry->wrong_here |= !exact;
    return FERRY_OK;
}

/* The library's reason contains "still" while a more direct transport waits for its proof. */
static bool awaits_proof(const rank_group *ranks)
{
    for (int peer = 0; peer < ranks->size; peer++) {
        ferry_peer_info info = {.size = sizeof info};
        if (ferry_comm_peer(ranks->comm, peer, &info) == FERRY_OK && strstr(info.reason, " still "))
            return true;
    }
    return false;
}

static ferry_status settle(rank_group *ranks, rank_variant *entry)
{
    entry->batch = 1;
    for (int64_t start = clock_ns();; clock_sleep(SETTLING_PAUSE_NS)) {
        double ignored;
        TRY(run_batch(ranks, entry, &ignored));
        double waits = awaits_proof(ranks) && seconds_since(start) < SETTLING_SECONDS;
        TRY(rank_group_max(ranks, &waits, 1));
        if (waits == 0)
            return FERRY_OK;
    }
}

static ferry_status size_batch(rank_group *ranks, rank_variant *entry)
{
    double seconds;
    entry->batch = 1;
    TRY(run_batch(ranks, entry, &seconds));
    entry->batch =
        seconds * MAX_BATCH < BATCH_SECONDS ? MAX_BATCH : 1 + (size_t)(BATCH_SECONDS / seconds);
    return FERRY_OK;
}

static ferry_status summarise(rank_group *ranks, rank_variant *entry)
{
    entry->seconds = quantile(entry->samples, entry->rounds, 0.5);
    double wrong = entry->wrong_here;
    TRY(rank_group_max(ranks, &wrong, 1));
    entry->wrong = wrong > 0;
    return FERRY_OK;
}

ferry_status rank_timer_run(rank_group *ranks, rank_variant *variants, size_t count, double seconds)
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
            TRY(run_batch(ranks, entry, &entry->samples[entry->rounds++]));
        }
        spent = seconds_since(start);
        TRY(rank_group_max(ranks, &spent, 1));
    }
    for (size_t i = 0; i < count; i++)
        TRY(summarise(ranks, &variants[i]));
    return FERRY_OK;
}
