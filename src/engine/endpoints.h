/* Endpoints, counted and shared, and the lanes that transfers borrow from them. */
#ifndef FERRY_ENGINE_ENDPOINTS_H
#define FERRY_ENGINE_ENDPOINTS_H

#include "engine/engine.h"

/* The most chunks of one transfer in flight. */
enum { MOST_SLOTS = 8 };

/* `native_context` is the caller's, PRIVATE_CONTEXT, or NULL for the device's default. */
ferry_status endpoint_acquire(engine *e, const device *on, void *native_context, endpoint **out);
ferry_status endpoint_acquire_for(engine *e, ferry_api api, const owner *whose, endpoint **out);
void endpoint_hold(endpoint *at);

/* With its last user, a borrowed endpoint gives up all it made in the caller's context. */
void endpoint_release(engine *e, endpoint *at);

void endpoints_drop_lanes(engine *e);
void endpoints_close_all(engine *e);

/* Lanes are kept by role, so that a queue keeps to one direction and its scratch stays warm. */
typedef enum lane_role {
    LANE_OUT,
    LANE_IN,
    LANE_BEFORE_OUT,
    LANE_AFTER_IN,
    LANE_ENCODE,
    LANE_DECODE,
    LANE_STREAM, /* no queue: fences for a caller's stream */
    LANE_ROLES
} lane_role;

/* A queue with a fence and a scratch buffer for each slot, used by one transfer at a time. */
typedef struct lane {
    endpoint *endpoint;
    lane_role role;
    queue *queue;
    fence *fences[MOST_SLOTS];
    fence *edge; /* between the transfer and a caller's stream */
    allocation scratch[MOST_SLOTS];
    allocation table; /* what its kernels look things up in */
    uint64_t table_id;
    struct lane *next;
} lane;

ferry_status lane_take(engine *e, endpoint *at, lane_role role, lane **out);

/* Makes the first `slots` scratch buffers hold `size` bytes each. */
ferry_status lane_reserve_scratch(engine *e, lane *taken, size_t slots, size_t size);

/* The id of a table of zeros, which its kernels leave so. Other tables have larger ones. */
#define ZEROED_TABLE 1

/* Enqueues a copy of `data` to the lane's table, unless that holds the table `id` already. */
ferry_status lane_upload_table(engine *e, lane *taken, uint64_t id, const void *data, size_t size);

/* The lane must be idle. One that has seen a failure is destroyed instead. */
void lane_give_back(lane *taken, bool reusable);

#endif
