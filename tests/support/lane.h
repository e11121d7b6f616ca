/* A caller's CUDA stream or OpenCL queue, which a test can hold up. */
#ifndef FERRY_TESTS_LANE_H
#define FERRY_TESTS_LANE_H

#include <pthread.h>
#include <semaphore.h>

#include "support/block.h"

/* For OpenCL, LANE_LEGACY is a queue that runs out of order, where the device has them. */
typedef enum lane_kind { LANE_CREATED, LANE_LEGACY, LANE_PER_THREAD, LANE_KINDS } lane_kind;

typedef struct lane {
    const site *place;
    lane_kind kind;
    ferry_stream stream;
    bool held;
    int64_t hold_ms;
    sem_t released;
    cl_event gate;
    pthread_t keeper;
} lane;

void lane_open(lane *opened, const site *place, lane_kind kind);

/* Waits for the lane's work, and so for a hold to run out, and destroys the lane. */
void lane_close(lane *opened);

/* Later work waits until lane_release(), or for `limit_ms`. Once for each lane. */
void lane_hold(lane *opened, int64_t limit_ms);
void lane_release(lane *opened);

/* Enqueues a copy of a whole block. Each block is on the lane's device, or one is on the host. */
void lane_copy(lane *opened, const block *dst, const block *src);

#endif
