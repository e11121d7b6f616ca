/* A flat, strided or scattered copy with its own buffers, checked against a plain host loop. */
#ifndef FERRY_TESTS_PARCEL_H
#define FERRY_TESTS_PARCEL_H

#include <gpuferry/prepared.h>

#include "support/block.h"

typedef enum parcel_kind { PARCEL_FLAT, PARCEL_REGION, PARCEL_LIST, PARCEL_KINDS } parcel_kind;

typedef struct parcel {
    parcel_kind kind;
    ferry_region region;
    ferry_block *pieces; /* the one range, the rows or the blocks */
    size_t count;
    size_t bytes;
    uint64_t seed; /* of a random shape, for messages */

    block dst, src;
    ferry_copy_options options; /* with a type, the source gets data that compresses */
    ferry_report report;        /* set by parcel_copy() */
    unsigned char *source;      /* what the whole of each buffer must hold afterwards */
    unsigned char *expected;
} parcel;

parcel parcel_of_range(size_t dst_offset, size_t src_offset, size_t size);
parcel parcel_of_region(ferry_region region);

/* Blocks of up to `longest` bytes, in no order. Some are empty, adjacent, or share a source. */
parcel parcel_of_list(uint64_t seed, size_t count, size_t longest);

/* At any alignment, with pieces from one byte to about all of `most_bytes`. */
parcel parcel_random(parcel_kind kind, uint64_t seed, size_t most_bytes);

/* Allocates both buffers, with guard bytes at the end, and loads them. */
void parcel_open(parcel *self, const site *dst, const site *src);
void parcel_close(parcel *self);

/* Writes new data to the source, and poisons the destination. */
void parcel_load(parcel *self);

/* The same with `source` as the test has changed it. */
void parcel_reload(parcel *self);

ferry_status parcel_copy(parcel *self);
ferry_status parcel_start(const parcel *self, ferry_request **request);
ferry_status parcel_add(const parcel *self, ferry_prepared *set);

/* Whether `status` only says that the pair lacks the route that the parcel forces. */
bool parcel_lacks_route(const parcel *self, ferry_status status);

/* These fail the test, describing the parcel. `result` is the destination or a copy of it. */
void parcel_check_result(const parcel *self, ferry_status status, const block *result);
void parcel_check(const parcel *self, ferry_status status);

/* Copies and checks. False if the pair lacks the route. */
bool parcel_deliver(parcel *self);

#endif
