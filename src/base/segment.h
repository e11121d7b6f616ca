/*
 * Shared memory that only this user can attach, and that goes when its last process does, however
 * that ends. System V, because it needs no file and no shared view of process ids.
 */
#ifndef FERRY_BASE_SEGMENT_H
#define FERRY_BASE_SEGMENT_H

#include <gpuferry.h>

typedef struct segment {
    int id;
    void *data; /* NULL if there is none */
    size_t size;
} segment;

/* Zeroed. A forked child does not inherit it. */
ferry_status segment_create(size_t size, segment *out);

/* Refuses one that is another user's, or smaller than `size`. */
ferry_status segment_attach(int id, size_t size, segment *out);
void segment_detach(segment *attached);

/* Whether any process still has it. */
bool segment_exists(int id);

#endif
