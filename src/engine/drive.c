/* Driving transfers from the thread that started them, or that waits for them. */
#include "base/clock.h"
#include "engine/transfer.h"

static void pace(backoff *pause, bool moved)
{
    if (moved)
        *pause = (backoff){0};
    else
        backoff_pause(pause);
}

static bool all_ended(transfer *set, size_t count)
{
    while (count > 0 && transfer_ended(&set[count - 1]))
        count--;
    return count == 0;
}

static bool advance_all(transfer *set, size_t count)
{
    bool moved = false;
    for (size_t i = 0; i < count; i++) {
        if (!transfer_ended(&set[i]))
            moved |= transfer_advance(&set[i]);
    }
    return moved;
}

/* Admission may pin or free memory, which takes long. A timed wait leaves it to the progress
 * thread. */
static bool awaits_admission(const transfer *set, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (set[i].state == TRANSFER_WAITING && set[i].on_forgotten)
            return true;
    }
    return false;
}

/* The progress thread skips a transfer that has waiters. */
static void count_as_waiter(transfer *set, size_t count, bool *counted, bool wanted)
{
    for (size_t i = 0; i < count && *counted != wanted; i++)
        set[i].waiters += wanted ? 1 : -1;
    *counted = wanted;
}

ferry_status transfers_wait(transfer *set, size_t count, int64_t deadline)
{
    bool timed = deadline != NO_DEADLINE;
    bool may_block = count == 1 && !timed;
    bool drives = false;
    for (backoff pause = {0}; !all_ended(set, count);) {
        count_as_waiter(set, count, &drives, !timed || !awaits_admission(set, count));
        pace(&pause,
             drives && (may_block ? transfer_advance_blocking(set) : advance_all(set, count)));
        if (timed && clock_ns() >= deadline)
            break;
    }
    count_as_waiter(set, count, &drives, false);
    if (!all_ended(set, count))
        return fail(FERRY_TIMEOUT, "the copy has not ended yet, and goes on");
    for (size_t i = 0; i < count; i++)
        TRY(transfer_result(&set[i]));
    return FERRY_OK;
}

static bool all_ordered(transfer *set, size_t count)
{
    bool all = true;
    for (size_t i = 0; i < count; i++) {
        set[i].ordered = set[i].ordered || transfer_try_ordering(&set[i]);
        all = all && set[i].ordered;
    }
    return all;
}

static bool enqueue_some(transfer *set, size_t count)
{
    bool moved = false;
    for (size_t i = 0; i < count; i++) {
        if (set[i].state < TRANSFER_ENQUEUED)
            moved |= transfer_advance(&set[i]);
    }
    return moved;
}

void transfers_launch(transfer *set, size_t count)
{
    /*
     * Record every stream's event before any stream is made to wait, or the copies would run one by
     * one.
     */
    for (size_t i = 0; i < count; i++)
        transfer_begin(&set[i]);
    /* The devices get their first chunks now, not when the progress thread has woken. */
    for (size_t pass = 0; pass < MAX_SLOTS && enqueue_some(set, count); pass++) {
    }
    for (backoff pause = {0}; !all_ordered(set, count);)
        pace(&pause, enqueue_some(set, count) || advance_all(set, count));
}

ferry_status transfers_record(transfer *set, size_t count)
{
    for (size_t i = 0; i < count; i++)
        transfer_begin(&set[i]);
    while (enqueue_some(set, count)) {
    }
    all_ordered(set, count);
    for (size_t i = 0; i < count; i++) {
        TRY(transfer_result(&set[i]));
        if (!set[i].ordered)
            return fail(FERRY_NO_MEMORY, "a captured copy found no staging memory");
    }
    return FERRY_OK;
}
