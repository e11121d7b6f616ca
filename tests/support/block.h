/* A buffer whose bytes a test reads and writes without gpuferry. */
#ifndef FERRY_TESTS_BLOCK_H
#define FERRY_TESTS_BLOCK_H

#include "support/rig.h"

typedef struct block {
    const site *place;
    ferry_buffer *buffer;
    void *native;
    size_t size;
} block;

block block_alloc(const site *place, size_t size);
block block_of(const site *place, ferry_buffer *buffer);
void block_release(block *released);

/* These are for any thread, and have finished when they return. A driver's error aborts. */
void block_write(const block *target, size_t offset, const void *bytes, size_t size);
void block_read(const block *source, size_t offset, void *bytes, size_t size);
void block_fill(const block *target, uint64_t seed);
bool block_holds(const block *source, uint64_t seed);

/* Advances `state` and gives a number below `limit`. */
size_t random_below(uint64_t *state, size_t limit);

/* FERRY_TEST_SEED, or 1. */
uint64_t first_seed(void);

/* New memory, to be freed, with bytes that depend on the seed and do not repeat. */
unsigned char *pattern_create(size_t size, uint64_t seed);

#endif
