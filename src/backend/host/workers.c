#include "backend/host/workers.h"

#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/thread.h"

/* Longer than the gap between two chunks of a copy, which a sleep and a wake-up would double. */
#define LINGER_NS (200 * NS_PER_US)

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Atomic(task *) first; /* tasks with unclaimed pieces, oldest first */
    uint32_t wanted, started;
    bool stopping;
    pthread_t threads[MAX_HOST_THREADS];
};

ferry_status workers_create(uint32_t threads, workers **out)
{
    workers *team = calloc(1, sizeof *team);
    if (!team)
        return fail(FERRY_NO_MEMORY, "no memory for the host's copy threads");
    pthread_mutex_init(&team->lock, NULL);
    condition_init(&team->wake);
    team->wanted = threads - 1;
    *out = team;
    return FERRY_OK;
}

void workers_destroy(workers *team)
{
    pthread_mutex_lock(&team->lock);
    team->stopping = true;
    pthread_cond_broadcast(&team->wake);
    pthread_mutex_unlock(&team->lock);
    for (uint32_t i = 0; i < team->started; i++)
        pthread_join(team->threads[i], NULL);
    pthread_cond_destroy(&team->wake);
    pthread_mutex_destroy(&team->lock);
    free(team);
}

static void unlink_task(workers *team, task *work)
{
    if (team->first == work) {
        team->first = work->next;
        return;
    }
    task *before = team->first;
    while (before->next != work)
        before = before->next;
    before->next = work->next;
}

/* Called with the lock held, and releases it. */
static void run_piece(workers *team, task *work)
{
    size_t piece = work->claimed++;
    if (work->claimed == work->pieces)
        unlink_task(team, work);
    pthread_mutex_unlock(&team->lock);
    work->run(work, piece);
    atomic_fetch_add_explicit(&work->finished, 1, memory_order_release);
}

static void *work_loop(void *argument)
{
    workers *team = argument;
    for (;;) {
        for (int64_t until = clock_ns() + LINGER_NS; !team->first && clock_ns() < until;)
            sched_yield();
        bool saw_work = team->first != NULL;
        pthread_mutex_lock(&team->lock);
        while (!saw_work && !team->first && !team->stopping)
            pthread_cond_wait(&team->wake, &team->lock);
        if (team->first) {
            run_piece(team, team->first);
            continue;
        }
        bool stopping = team->stopping;
        pthread_mutex_unlock(&team->lock);
        if (stopping)
            return NULL;
    }
}

void workers_submit(workers *team, task *work)
{
    work->claimed = 0;
    work->finished = 0;
    work->next = NULL;

    pthread_mutex_lock(&team->lock);
    while (team->started < team->wanted) {
        if (thread_start("ferry-copy", work_loop, team, &team->threads[team->started]) == FERRY_OK)
            team->started++;
        else /* Fewer threads only make it slower: pollers run the pieces. */
            team->wanted = team->started;
    }
    task *last = team->first;
    while (last && last->next)
        last = last->next;
    if (last)
        last->next = work;
    else
        team->first = work;
    pthread_cond_broadcast(&team->wake);
    pthread_mutex_unlock(&team->lock);
}

void workers_help(workers *team, task *work)
{
    pthread_mutex_lock(&team->lock);
    if (work->claimed < work->pieces)
        run_piece(team, work);
    else
        pthread_mutex_unlock(&team->lock);
}
