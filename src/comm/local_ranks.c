/* The ranks of one process: a thread for each goes through the usual bootstrap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "comm/comm.h"

typedef struct local_bootstrap local_bootstrap;

typedef struct rank_thread {
    local_bootstrap *shared;
    comm_spec spec;
    const void *contribution;
    pthread_t thread;
    ferry_comm *comm;
} rank_thread;

struct local_bootstrap {
    int count;
    pthread_mutex_t lock; /* of the members below */
    pthread_cond_t changed;
    int64_t arrivals, cancelled_at; /* at the barrier: in all, and when the first rank failed */
    bool cancelled;
    ferry_status status;
    char message[ERROR_TEXT_SIZE];
    rank_thread ranks[];
};

/* A barrier that a rank's failure releases, since that rank will never arrive. */
static bool await_all(local_bootstrap *shared)
{
    pthread_mutex_lock(&shared->lock);
    int64_t wanted = (shared->arrivals++ / shared->count + 1) * shared->count;
    pthread_cond_broadcast(&shared->changed);
    while (shared->arrivals < wanted && !shared->cancelled)
        pthread_cond_wait(&shared->changed, &shared->lock);
    bool complete =
        shared->arrivals >= wanted && (!shared->cancelled || shared->cancelled_at >= wanted);
    pthread_mutex_unlock(&shared->lock);
    return complete;
}

static void cancel(local_bootstrap *shared, ferry_status status)
{
    pthread_mutex_lock(&shared->lock);
    if (!shared->cancelled) {
        shared->status = status;
        shared->cancelled_at = shared->arrivals;
        snprintf(shared->message, sizeof shared->message, "%s", error_text());
    }
    shared->cancelled = true;
    pthread_cond_broadcast(&shared->changed);
    pthread_mutex_unlock(&shared->lock);
}

static int gather_in_process(void *argument, const void *mine, void *all, size_t size)
{
    rank_thread *self = argument;
    local_bootstrap *shared = self->shared;
    self->contribution = mine;
    if (!await_all(shared))
        return 1;
    pthread_mutex_lock(&shared->lock); /* ranks that have declined share one `all` */
    for (int r = 0; r < shared->count; r++)
        memcpy((char *)all + (size_t)r * size, shared->ranks[r].contribution, size);
    pthread_mutex_unlock(&shared->lock);
    return !await_all(shared);
}

static void *create_rank(void *argument)
{
    rank_thread *self = argument;
    ferry_status status = comm_create(&self->spec, &self->comm);
    if (status != FERRY_OK)
        cancel(self->shared, status);
    return NULL;
}

static ferry_status run_rank_threads(local_bootstrap *m)
{
    int started = 0;
    for (; started < m->count; started++) {
        ferry_status status =
            thread_start("ferry-join", create_rank, &m->ranks[started], &m->ranks[started].thread);
        if (status != FERRY_OK) {
            cancel(m, status);
            break;
        }
    }
    for (int r = 0; r < started; r++)
        pthread_join(m->ranks[r].thread, NULL);
    return m->cancelled ? fail(m->status, "%s", m->message) : FERRY_OK;
}

ferry_status comm_create_local(const comm_spec *specs, int count, communicator **out)
{
    local_bootstrap *m = calloc(1, sizeof *m + (size_t)count * sizeof(rank_thread));
    if (!m)
        return fail(FERRY_NO_MEMORY, "no memory for %d ranks", count);
    m->count = count;
    for (int r = 0; r < count; r++) {
        m->ranks[r] = (rank_thread){.shared = m, .spec = specs[r]};
        m->ranks[r].spec.allgather = gather_in_process;
        m->ranks[r].spec.argument = &m->ranks[r];
    }
    pthread_mutex_init(&m->lock, NULL);
    condition_init(&m->changed);
    ferry_status status = run_rank_threads(m);
    for (int r = 0; r < count; r++) {
        if (status == FERRY_OK)
            out[r] = m->ranks[r].comm;
        else if (m->ranks[r].comm)
            comm_destroy(m->ranks[r].comm);
    }
    pthread_cond_destroy(&m->changed);
    pthread_mutex_destroy(&m->lock);
    free(m);
    return status;
}
