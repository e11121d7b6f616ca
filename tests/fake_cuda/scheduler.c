#include "fake_cuda/scheduler.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"

static pthread_cond_t work_due;
static pthread_mutex_t touching_memory = PTHREAD_MUTEX_INITIALIZER;
static CUstream busy_streams;
static uint64_t random_state;
static bool run_late;

uint64_t scheduler_random(uint64_t limit)
{
    random_state = random_state * UINT64_C(6364136223846793005) + 1;
    return (random_state >> 33) % limit;
}

/* Now and then a stream falls far behind, so that whatever fails to wait for it overtakes it. */
static void maybe_starve(operation *op)
{
    if (!run_late || !op->step)
        return;
    uint64_t draw = scheduler_random(512);
    if (draw < 24)
        op->not_before = clock_ns() + (draw == 0 ? 8 * NS_PER_MS : 500 * NS_PER_US);
}

void scheduler_add(CUstream stream, const operation *record)
{
    operation *op = record_alloc(sizeof *op);
    *op = *record;
    op->stream = stream;
    if (run_late && op->step)
        op->not_before = clock_ns() + (int64_t)scheduler_random(40 * NS_PER_US);
    stream->submitted++;
    if (stream->last) {
        stream->last->next = op;
        stream->last = op;
        return;
    }
    stream->first = stream->last = op;
    stream->next_busy = busy_streams;
    busy_streams = stream;
    maybe_starve(op);
    pthread_cond_signal(&work_due);
}

void scheduler_resume(operation *op)
{
    op->not_before = 0;
    pthread_cond_signal(&work_due);
}

void scheduler_cancel(CUcontext context)
{
    for (CUstream stream = busy_streams; stream; stream = stream->next_busy) {
        for (operation *op = stream->first; op && stream->header.context == context;
             op = op->next) {
            op->step = NULL;
            op->faulty = false;
        }
    }
}

static void retire(operation *op)
{
    CUstream stream = op->stream;
    stream->ended++;
    stream->first = op->next;
    free(op->scratch);
    free(op);
    if (stream->first) {
        maybe_starve(stream->first);
    } else {
        stream->last = NULL;
        CUstream *place = &busy_streams;
        while (*place && *place != stream)
            place = &(*place)->next_busy;
        *place = stream->next_busy;
    }
    pthread_cond_broadcast(&driver.progress);
}

/* Any one of the operations that may run now; otherwise NULL, and when the next one is due. */
static operation *pick(int64_t *next_due)
{
    int64_t now = clock_ns();
    operation *chosen = NULL;
    uint64_t candidates = 0;
    for (CUstream stream = busy_streams; stream; stream = stream->next_busy) {
        operation *op = stream->first;
        if (!mark_reached(op->after))
            continue;
        if (op->not_before > now)
            *next_due = op->not_before < *next_due ? op->not_before : *next_due;
        else if (scheduler_random(++candidates) == 0)
            chosen = op;
    }
    return chosen;
}

static void advance(operation *op)
{
    CUcontext context = op->stream->header.context;
    if (op->faulty)
        context->sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (context->sticky_error || !op->step || op->step(op))
        retire(op);
}

static void *run(void *unused)
{
    pthread_mutex_lock(&driver.lock);
    for (;;) {
        int64_t due = NO_DEADLINE;
        operation *op = pick(&due);
        if (op)
            advance(op);
        else if (due == NO_DEADLINE)
            pthread_cond_wait(&work_due, &driver.lock);
        else
            pthread_cond_timedwait(&work_due, &driver.lock,
                                   &(struct timespec){due / NS_PER_S, due % NS_PER_S});
    }
    return unused;
}

CUresult scheduler_start(uint64_t seed, bool late)
{
    random_state = seed;
    run_late = late;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&work_due, &monotonic);
    pthread_condattr_destroy(&monotonic);

    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, NULL) == 0, CUDA_ERROR_OUT_OF_MEMORY);
    pthread_detach(thread);
    return CUDA_SUCCESS;
}

void scheduler_unlock(void)
{
    pthread_mutex_lock(&touching_memory);
    pthread_mutex_unlock(&driver.lock);
}

void scheduler_relock(void)
{
    pthread_mutex_unlock(&touching_memory);
    pthread_mutex_lock(&driver.lock);
}

void scheduler_quiesce(void)
{
    pthread_mutex_lock(&touching_memory);
    pthread_mutex_unlock(&touching_memory);
}
