/*
 * Idle device buffers of one use on one endpoint. Each request takes the smallest that fits, so a
 * large one serves whichever lane needs it, and not every lane grows its own.
 */
#ifndef FERRY_ENGINE_SPARES_H
#define FERRY_ENGINE_SPARES_H

#include "backend/backend.h"

typedef struct spare {
    allocation buffer;
    bool stale;
} spare;

/* Zeroed at first. Its user does the locking. */
typedef struct spares {
    spare *entries; /* largest first */
    size_t count, capacity;
} spares;

/* The smallest of `size` bytes or more, or else the largest, or else a zeroed one. */
allocation spares_take(spares *kept, size_t size);

/* Takes over an idle buffer and zeroes `buffer`. Out of memory, it leaves it with the caller. */
void spares_keep(spares *kept, allocation *buffer);

/* Moves those that have not been taken since the last call. */
void spares_move_stale(spares *kept, spares *to);

void spares_free(spares *kept);

#endif
