/* The queues and scratch memory that transfers borrow from an endpoint. */
#ifndef FERRY_ENGINE_QUEUE_POOL_H
#define FERRY_ENGINE_QUEUE_POOL_H

#include "engine/engine.h"
#include "engine/scratch_cache.h"

/* The most chunks of one transfer in flight. */
enum { MAX_SLOTS = 8 };

/* Lanes are kept by role, so that a queue keeps to one direction and its scratch stays warm. */
typedef enum queue_role {
    QUEUE_OUT,
    QUEUE_IN,
    QUEUE_GATHER,
    QUEUE_SCATTER,
    QUEUE_ENCODE,
    QUEUE_DECODE,
    QUEUE_STREAM_EVENT, /* no queue: fences for a caller's stream */
    QUEUE_ROLES
} queue_role;

/* A queue with a fence and a scratch buffer for each slot, used by one transfer at a time. */
typedef struct pooled_queue {
    endpoint *endpoint;
    queue_role role;
    queue *queue;
    fence *fences[MAX_SLOTS];
    fence *stream_event; /* between the transfer and a caller's stream */
    allocation scratch[MAX_SLOTS];
    allocation table; /* what its kernels look things up in */
    uint64_t table_id;
    bool stale; /* idle since the last sweep */
    struct pooled_queue *next;
} pooled_queue;

/* What an endpoint keeps between transfers. Zeroed at first, but for its lock. */
typedef struct queue_pool {
    pthread_mutex_t lock;
    pooled_queue *idle[QUEUE_ROLES]; /* most recently used first */
    scratch_cache scratch[QUEUE_ROLES], tables[QUEUE_ROLES];
    uint64_t takes;
    int64_t swept_at;
} queue_pool;

void queue_pool_empty(queue_pool *cache);

/* Now and then it also frees what the endpoint's transfers have stopped using. */
ferry_status queue_pool_take(engine *e, endpoint *at, queue_role role, pooled_queue **out);

/* Makes the first `slots` scratch buffers hold `size` bytes each. */
ferry_status pooled_queue_reserve_scratch(engine *e, pooled_queue *taken, size_t slots,
                                          size_t size);

/* The id of a table of zeros, which its kernels leave so. Other tables have larger ones. */
#define ZEROED_TABLE 1

/* Enqueues a copy of `data` to the lane's table, unless that holds the table `id` already. */
ferry_status pooled_queue_upload_table(engine *e, pooled_queue *taken, uint64_t id,
                                       const void *data, size_t size);

/*
 * The lane must be idle. Its scratch and table go to whichever lane of its role needs them next.
 * One that has seen a failure is destroyed instead.
 */
void queue_pool_give_back(pooled_queue *taken, bool reusable);

#endif
