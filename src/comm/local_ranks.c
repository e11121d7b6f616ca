/* The ranks of one process: a thread for each goes through the usual bootstrap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gpuferry/comm.h>

#include "base/thread.h"
#include "engine/handle.h"

enum { MAX_LOCAL_RANKS = 256 };

typedef struct local_bootstrap local_bootstrap;

typedef struct rank_thread {
    local_bootstrap *shared;
    int rank;
    ferry_comm_options options;
    const void *contribution;
    pthread_t thread;
    ferry_comm *comm;
    ferry_status status;
    char message[ERROR_TEXT_SIZE];
} rank_thread;

struct local_bootstrap {
    ferry_context *context;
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
    self->status = ferry_comm_create(self->shared->context, self->rank, self->shared->count,
                                     gather_in_process, self, &self->options, &self->comm);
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

ferry_status ferry_comm_create_local(ferry_context *context, ferry_device *const *devices,
                                     int count, const ferry_comm_options *options,
                                     ferry_comm **comms)
{
    ferry_comm_options known;
    TRY(handle_check_open(context, HANDLE_CONTEXT, "the context"));
    TRY(check_given(devices, "the list of devices"));
    TRY(check_given(comms, "the place for the communicators"));
    TRY(read_options(options, &known, sizeof known, "ferry_comm_options"));
    if (count < 1 || count > MAX_LOCAL_RANKS)
        return fail(FERRY_INVALID, "one process takes 1 to %d ranks, not %d", MAX_LOCAL_RANKS,
                    count);
    for (int r = 0; r < count; r++)
        TRY(handle_check(devices[r], HANDLE_DEVICE, "a rank's device"));

    local_bootstrap *m = calloc(1, sizeof *m + (size_t)count * sizeof(rank_thread));
    if (!m)
        return fail(FERRY_NO_MEMORY, "no memory for %d ranks", count);
    m->context = context;
    m->count = count;
    known.size = sizeof known;
    for (int r = 0; r < count; r++) {
        known.device = devices[r];
        m->ranks[r] = (rank_thread){.shared = m, .rank = r, .options = known};
    }
    pthread_mutex_init(&m->start_lock, NULL);
    pthread_barrier_init(&m->barrier, NULL, (unsigned)count);
    ferry_status status = run_rank_threads(m);
    for (int r = 0; r < count; r++) {
        if (status == FERRY_OK)
            comms[r] = m->ranks[r].comm;
        else
            ferry_comm_destroy(m->ranks[r].comm);
    }
    pthread_barrier_destroy(&m->barrier);
    pthread_mutex_destroy(&m->start_lock);
    free(m);
    return status;
}
