/* The thread that runs every stream's work: late, and in any order that the waits allow. */
#ifndef FAKE_CUDA_SCHEDULER_H
#define FAKE_CUDA_SCHEDULER_H

#include "fake_cuda/stream.h"

CUresult scheduler_start(uint64_t seed, bool late);

/* Appends a copy of `record` to the stream. */
void scheduler_add(CUstream stream, const operation *record);

/* Makes an operation that had put off its next step due at once. */
void scheduler_resume(operation *op);

/* A seeded number below `limit`. */
uint64_t scheduler_random(uint64_t limit);

/* A step touches memory between these: other calls proceed, but nothing is unmapped. */
void scheduler_unlock(void);
void scheduler_relock(void);

/* Returns, with the lock held throughout, when no step is touching memory. */
void scheduler_quiesce(void);

/* What the context has queued ends without effect, as it does after a sticky error. */
void scheduler_cancel(CUcontext context);

#endif
