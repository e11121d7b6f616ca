/*
 * Idle scratch buffers of one role on one endpoint. Each request takes the smallest that fits, so
 * one large buffer serves every queue in turn, and the queues need not each grow their own.
 */
#ifndef FERRY_ENGINE_SCRATCH_CACHE_H
#define FERRY_ENGINE_SCRATCH_CACHE_H

#include "backend/backend.h"

typedef struct cached_scratch {
    allocation buffer;
    bool stale;
} cached_scratch;

/* Zeroed at first. Its user does the locking. */
typedef struct scratch_cache {
    cached_scratch *entries; /* largest first */
    size_t count, capacity;
} scratch_cache;

/* The smallest of `size` bytes or more, or else the largest, or else a zeroed one. */
allocation scratch_cache_take(scratch_cache *kept, size_t size);

/* Takes over an idle buffer and zeroes `buffer`. Out of memory, it leaves it with the caller. */
void scratch_cache_keep(scratch_cache *kept, allocation *buffer);

/* Moves those that have not been taken since the last call. */
void scratch_cache_move_stale(scratch_cache *kept, scratch_cache *to);

void scratch_cache_free(scratch_cache *kept);

#endif
