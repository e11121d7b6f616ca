/*
 * A transfer: a pipeline of stages over chunks. Stage i takes chunk k after stage i-1 has finished
 * with it, and the first stage reuses a slot after the last has finished with that. Where the two
 * queues can be linked the device waits; elsewhere whoever advances the transfer polls.
 */
#ifndef FERRY_ENGINE_TRANSFER_H
#define FERRY_ENGINE_TRANSFER_H

#include "engine/endpoints.h"
#include "engine/pool.h"
#include "plan/plan.h"

enum { MOST_STAGES = 6 };

typedef struct job {
    const allocation *dst, *src;
    size_t dst_offset, src_offset;
    size_t size;
} job;

typedef struct chunk {
    size_t index, slot;
    size_t offset, size; /* within the payload */
} chunk;

typedef struct transfer transfer;
typedef struct stage stage;
typedef ferry_status stage_start(transfer *t, stage *self, const chunk *piece);

struct stage {
    endpoint *endpoint;
    lane_role role;
    stage_start *start; /* enqueues one chunk's work on the lane's queue */
    bool uses_scratch;  /* a buffer for each slot */
    /* Its kernel waits on flags in the ring, so the stage before need only be enqueued. */
    bool follows_flags;

    lane *lane;
    size_t started; /* chunks */
    bool idle;
    bool passed[2]; /* each side's stream */
};

typedef enum side { SIDE_SRC, SIDE_DST } side;

/* A caller's stream that one side is ordered against. */
typedef struct stream_order {
    endpoint *endpoint; /* held; NULL if the side has no stream */
    void *stream;
    lane *lane;
} stream_order;

typedef enum transfer_state {
    TRANSFER_WAITING,  /* for staging memory */
    TRANSFER_RUNNING,  /* chunks are left to enqueue */
    TRANSFER_ENQUEUED, /* the devices need nothing more from the host */
    TRANSFER_FAILING,  /* what was enqueued before a failure is draining */
    TRANSFER_STUCK,    /* failed, and not drained in good time: it still holds its memory */
    TRANSFER_DRAINED
} transfer_state;

struct transfer {
    /* Set by the owner. */
    engine *engine;
    job work;
    plan chosen;
    stream_order orders[2];
    /* Optional. The status is final. Called with the transfer locked, so it may not advance it. */
    void (*on_end)(transfer *t);
    /* Optional. No device touches the job's memory any more. After on_end, if it drained at once.
     */
    void (*on_drained)(transfer *t);

    /* Optional. Lowered by one as the very last step of ending. */
    atomic_size_t *in_flight;

    /* Set by the route. */
    stage stages[MOST_STAGES];
    size_t stage_count;
    ring_need ring_needs[MOST_RINGS];
    size_t ring_count;

    /* The engine's own. */
    pthread_mutex_t lock;
    _Atomic transfer_state state;
    atomic_int waiters;
    ring *rings[MOST_RINGS];
    size_t chunk_size, chunk_count, slot_count, slot_stride;
    uint64_t flag_base;
    bool admitted;
    unsigned idle_passes;
    int64_t failed_at;
    ferry_status status;
    char message[ERROR_TEXT_SIZE];
    void (*on_forgotten)(transfer *t);
    transfer *next;
};

/* Clears `t` and sets its job and plan. */
void transfer_init(transfer *t, engine *e, const job *work, const plan *chosen);

/* For a transfer that will never begin: lets go of its streams. */
void transfer_abandon(transfer *t);

/* After it has drained or been abandoned. */
void transfer_destroy(transfer *t);

stage *transfer_add_stage(transfer *t, endpoint *at, lane_role role, stage_start *start);
void transfer_add_ring(transfer *t, endpoint *user, endpoint *other_user);

static inline place chunk_source(const transfer *t, const chunk *piece)
{
    return place_in(t->work.src, t->work.src_offset + piece->offset);
}

static inline place chunk_destination(const transfer *t, const chunk *piece)
{
    return place_in(t->work.dst, t->work.dst_offset + piece->offset);
}

static inline place chunk_slot(const transfer *t, size_t ring_index, const chunk *piece)
{
    return (place){NULL, t->rings[ring_index]->data, piece->slot * t->slot_stride};
}

static inline place chunk_scratch(const stage *of, const chunk *piece)
{
    return place_in(&of->lane->scratch[piece->slot], 0);
}

static inline bool transfer_ended(transfer *t)
{
    return t->state >= TRANSFER_STUCK;
}

/* Notes where the callers' streams stand. Call it on the caller's thread, before advancing. */
void transfer_begin(transfer *t);

/*
 * Does what can be done without waiting: at most one chunk for each stage. True if anything moved.
 * Any thread may call it; while one is inside, the others get false.
 */
bool transfer_advance(transfer *t);

/*
 * Makes the callers' streams wait for the transfer. False if it must be advanced further first.
 * A stream is never held for work that is not yet enqueued: that can deadlock against cuMemFree.
 * Only before any other thread can advance `t`.
 */
bool transfer_try_ordering(transfer *t);

/* Advances it until it has ended, and gives its status; or FERRY_TIMEOUT at `deadline`. */
ferry_status transfer_wait(transfer *t, int64_t deadline);

/* The status of a transfer that has ended, with its sentence as this thread's last error. */
ferry_status transfer_result(const transfer *t);

#endif
