/* The queues and scratch memory that transfers borrow from an endpoint. */
#ifndef FERRY_ENGINE_LANES_H
#define FERRY_ENGINE_LANES_H

#include "engine/engine.h"
#include "engine/spares.h"

/* The most chunks of one transfer in flight. */
enum { MOST_SLOTS = 8 };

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
    bool stale; /* idle since the last sweep */
    struct lane *next;
} lane;

/* What an endpoint keeps between transfers. Zeroed at first, but for its lock. */
typedef struct lane_store {
    pthread_mutex_t lock;
    lane *idle[LANE_ROLES]; /* most recently used first */
    spares scratch[LANE_ROLES], tables[LANE_ROLES];
    uint64_t takes;
    int64_t swept_at;
} lane_store;

void lane_store_empty(lane_store *store);

/* Now and then it also frees what the endpoint's transfers have stopped using. */
ferry_status lane_take(engine *e, endpoint *at, lane_role role, lane **out);

/* Makes the first `slots` scratch buffers hold `size` bytes each. */
ferry_status lane_reserve_scratch(engine *e, lane *taken, size_t slots, size_t size);

/* The id of a table of zeros, which its kernels leave so. Other tables have larger ones. */
#define ZEROED_TABLE 1

/* Enqueues a copy of `data` to the lane's table, unless that holds the table `id` already. */
ferry_status lane_upload_table(engine *e, lane *taken, uint64_t id, const void *data, size_t size);

/*
 * The lane must be idle. Its scratch and table go to whichever lane of its role needs them next.
 * One that has seen a failure is destroyed instead.
 */
void lane_give_back(lane *taken, bool reusable);

#endif
