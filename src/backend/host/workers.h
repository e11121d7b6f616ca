/* Threads that share out host copies and host kernels, piece by piece. */
#ifndef FERRY_BACKEND_HOST_WORKERS_H
#define FERRY_BACKEND_HOST_WORKERS_H

#include <stdatomic.h>

#include <gpuferry.h>

typedef struct workers workers;

/* The submitter sets `run` and `pieces`, and keeps the task until task_done(). */
typedef struct task {
    void (*run)(const struct task *self, size_t piece);
    size_t pieces;
    size_t claimed;
    atomic_size_t finished;
    struct task *next;
} task;

/* `threads` counts whoever calls workers_help(), so 1 starts none. They start with the first task.
 */
ferry_status workers_create(uint32_t threads, workers **out);
void workers_destroy(workers *team);

void workers_submit(workers *team, task *work);

/* Runs one piece of `work` on the calling thread, if one is unclaimed. */
void workers_help(workers *team, task *work);

static inline bool task_done(task *work)
{
    return atomic_load_explicit(&work->finished, memory_order_acquire) == work->pieces;
}

#endif
