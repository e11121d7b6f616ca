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
    ferry_status status;
    char message[ERROR_TEXT_SIZE];
} rank_thread;

struct local_bootstrap {
    int count;
    pthread_mutex_t start_lock; /* held until all the threads exist, or cannot */
    bool cancelled;
    pthread_barrier_t barrier;
    rank_thread ranks[];
};

static int gather_in_process(void *argument, const void *mine, void *all, size_t size)
{
    rank_thread *self = argument;
    self->contribution = mine;
    pthread_barrier_wait(&self->shared->barrier);
    for (int r = 0; r < self->shared->count; r++)
        memcpy((char *)all + (size_t)r * size, self->shared->ranks[r].contribution, size);
    pthread_barrier_wait(&self->shared->barrier);
    return 0;
}

static void *create_rank(void *argument)
{
    rank_thread *self = argument;
    pthread_mutex_lock(&self->shared->start_lock);
    bool cancelled = self->shared->cancelled;
    pthread_mutex_unlock(&self->shared->start_lock);
    if (cancelled)
        return NULL;
    self->status = comm_create(&self->spec, &self->comm);
    snprintf(self->message, sizeof self->message, "%s", error_text());
    return NULL;
}

static ferry_status run_rank_threads(local_bootstrap *m)
{
    ferry_status status = FERRY_OK;
    int started = 0;
    pthread_mutex_lock(&m->start_lock);
    while (started < m->count && status == FERRY_OK) {
        status =
            thread_start("ferry-join", create_rank, &m->ranks[started], &m->ranks[started].thread);
        started += status == FERRY_OK;
    }
    m->cancelled = status != FERRY_OK;
    pthread_mutex_unlock(&m->start_lock);
    for (int r = 0; r < started; r++) {
        pthread_join(m->ranks[r].thread, NULL);
        if (status == FERRY_OK && m->ranks[r].status != FERRY_OK)
            status = fail(m->ranks[r].status, "%s", m->ranks[r].message);
    }
    return status;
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
    pthread_mutex_init(&m->start_lock, NULL);
    pthread_barrier_init(&m->barrier, NULL, (unsigned)count);
    ferry_status status = run_rank_threads(m);
    for (int r = 0; r < count; r++) {
        if (status == FERRY_OK)
            out[r] = m->ranks[r].comm;
        else if (m->ranks[r].comm)
            comm_destroy(m->ranks[r].comm);
    }
    pthread_barrier_destroy(&m->barrier);
    pthread_mutex_destroy(&m->start_lock);
    free(m);
    return status;
}
