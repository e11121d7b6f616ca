/* The ranks of one process: a thread for each goes through the usual bootstrap. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gpuferry/comm.h>

#include "api/handles.h"
#include "base/thread.h"

enum { MOST_LOCAL_RANKS = 256 };

typedef struct meeting meeting;

typedef struct joiner {
    meeting *at;
    int rank;
    ferry_comm_options options;
    const void *offered;
    pthread_t thread;
    ferry_comm *joined;
    ferry_status status;
    char message[ERROR_TEXT_SIZE];
} joiner;

struct meeting {
    ferry_context *context;
    int count;
    pthread_mutex_t door; /* held until all the threads exist, or cannot */
    bool called_off;
    pthread_barrier_t barrier;
    joiner joiners[];
};

static int gather_in_process(void *argument, const void *mine, void *all, size_t size)
{
    joiner *self = argument;
    self->offered = mine;
    pthread_barrier_wait(&self->at->barrier);
    for (int r = 0; r < self->at->count; r++)
        memcpy((char *)all + (size_t)r * size, self->at->joiners[r].offered, size);
    pthread_barrier_wait(&self->at->barrier);
    return 0;
}

static void *join(void *argument)
{
    joiner *self = argument;
    pthread_mutex_lock(&self->at->door);
    bool called_off = self->at->called_off;
    pthread_mutex_unlock(&self->at->door);
    if (called_off)
        return NULL;
    self->status = ferry_comm_create(self->at->context, self->rank, self->at->count,
                                     gather_in_process, self, &self->options, &self->joined);
    snprintf(self->message, sizeof self->message, "%s", error_text());
    return NULL;
}

static ferry_status hold_meeting(meeting *m)
{
    ferry_status status = FERRY_OK;
    int started = 0;
    pthread_mutex_lock(&m->door);
    while (started < m->count && status == FERRY_OK) {
        status =
            thread_start("ferry-join", join, &m->joiners[started], &m->joiners[started].thread);
        started += status == FERRY_OK;
    }
    m->called_off = status != FERRY_OK;
    pthread_mutex_unlock(&m->door);
    for (int r = 0; r < started; r++) {
        pthread_join(m->joiners[r].thread, NULL);
        if (status == FERRY_OK && m->joiners[r].status != FERRY_OK)
            status = fail(m->joiners[r].status, "%s", m->joiners[r].message);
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
    if (count < 1 || count > MOST_LOCAL_RANKS)
        return fail(FERRY_INVALID, "one process takes 1 to %d ranks, not %d", MOST_LOCAL_RANKS,
                    count);
    for (int r = 0; r < count; r++)
        TRY(handle_check(devices[r], HANDLE_DEVICE, "a rank's device"));

    meeting *m = calloc(1, sizeof *m + (size_t)count * sizeof(joiner));
    if (!m)
        return fail(FERRY_NO_MEMORY, "no memory for %d ranks", count);
    m->context = context;
    m->count = count;
    known.size = sizeof known;
    for (int r = 0; r < count; r++) {
        known.device = devices[r];
        m->joiners[r] = (joiner){.at = m, .rank = r, .options = known};
    }
    pthread_mutex_init(&m->door, NULL);
    pthread_barrier_init(&m->barrier, NULL, (unsigned)count);
    ferry_status status = hold_meeting(m);
    for (int r = 0; r < count; r++) {
        if (status == FERRY_OK)
            comms[r] = m->joiners[r].joined;
        else
            ferry_comm_destroy(m->joiners[r].joined);
    }
    pthread_barrier_destroy(&m->barrier);
    pthread_mutex_destroy(&m->door);
    free(m);
    return status;
}
