/*
 * The staging pool: pinned rings, reused, under one cap. A transfer gets all its rings at once or
 * none, and needs no more to finish, so transfers never deadlock over them.
 */
#ifndef FERRY_ENGINE_POOL_H
#define FERRY_ENGINE_POOL_H

#include <stdatomic.h>

#include "backend/backend.h"
#include "base/segment.h"

enum { MAX_RINGS = 2 };
#define RING_CONTROL_SIZE (8 * KIB)
#define DEFAULT_MAX_RING (32 * MIB)

typedef struct pool pool;

/*
 * A receiver holds its ring while it waits for a sender, which needs one too. So inbound rings
 * together take half the pool at most, and a sender's ring always fits the other half.
 */
typedef enum ring_use {
    RING_LOCAL,
    RING_OUTBOUND,
    RING_INBOUND,
    RING_SHARED /* outbound, in memory that another process can attach */
} ring_use;

typedef struct ring {
    char *data;
    size_t size;
    char *control;      /* RING_CONTROL_SIZE pinned bytes for flags, zero at first */
    uint64_t flag_base; /* no flag in `control` has ever been higher */
    pinning pins[2];    /* the first made the memory, and the second, if any, adopted it */
    int numa_node;
    bool pageable; /* no memory could be pinned, so kernels cannot touch it */
    int64_t made_at;
    bool written_off;
    bool inbound;
    bool spoiled; /* another process may still read it: it is freed, not reused */
    segment shared;
    uint64_t serial; /* no other ring of this process has had it */
    struct ring *next;
} ring;

/* The last control byte of a shared ring: its pool has freed it, and other processes should too. */
static inline atomic_bool *ring_retired(const ring *shared)
{
    return (atomic_bool *)(shared->data + shared->size + RING_CONTROL_SIZE - sizeof(atomic_bool));
}

/* Who must see the ring as pinned. The second may be NULL. */
typedef struct ring_need {
    endpoint *users[2];
    ring_use use;
    bool takes_larger; /* rather than pin a new ring, it takes an idle one that is too large */
} ring_need;

ferry_status pool_create(size_t limit, _Atomic uint64_t *allocation_count, pool **out);
void pool_destroy(pool *p);

/*
 * Takes a ring for each need, of `size` bytes if it can and otherwise smaller, and pageable if
 * nothing can be pinned. If others hold too much for now, it succeeds with `out[0]` NULL; if rings
 * that are written off do, it fails.
 */
ferry_status pool_take(pool *p, const ring_need *needs, size_t count, size_t size, ring **out);

/* No device may still be using the ring. */
void pool_give_back(pool *p, ring *taken);

/* The ring may never come back, so nobody is to wait for it. It may still be given back. */
void pool_write_off(pool *p, ring *taken);

/* Frees the idle rings pinned through `at`, or all of them if that is NULL. */
void pool_forget(pool *p, const endpoint *at);

void pool_usage(pool *p, uint64_t *bytes, uint64_t *peak_bytes);

/*
 * Pins existing memory, or leaves `out` zeroed. That is no error: drivers also copy unpinned
 * memory.
 */
void pin_if_possible(endpoint *at, void *data, size_t size, pinning *out);

/* Whether one ring for both takes two drivers, or contexts, pinning the same pages. */
bool needs_double_pinning(const endpoint *a, const endpoint *b);

#endif
