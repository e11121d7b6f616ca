/* A flat, strided or scattered copy with its own buffers, checked against a plain host loop. */
#ifndef FERRY_TESTS_SUPPORT_COPY_CASE_H
#define FERRY_TESTS_SUPPORT_COPY_CASE_H

#include <gpuferry/prepared.h>

#include "support/test_buffer.h"

typedef enum copy_case_kind {
    COPY_CASE_FLAT,
    COPY_CASE_REGION,
    COPY_CASE_LIST,
    COPY_CASE_KINDS
} copy_case_kind;

typedef struct copy_case {
    copy_case_kind kind;
    ferry_region region;
    ferry_block *pieces; /* the one range, the rows or the blocks */
    size_t count;
    size_t bytes;
    uint64_t seed; /* of a random layout, for messages */

    test_buffer dst, src;
    ferry_copy_options options; /* with a type, the source gets data that compresses */
    ferry_report report;        /* set by copy_case_copy() */
    unsigned char *source;      /* what the whole of each buffer must hold afterwards */
    unsigned char *expected;
} copy_case;

copy_case copy_case_of_range(size_t dst_offset, size_t src_offset, size_t size);
copy_case copy_case_of_region(ferry_region region);

/* Blocks of up to `longest` bytes, in no order. Some are empty, adjacent, or share a source. */
copy_case copy_case_of_list(uint64_t seed, size_t count, size_t longest);

/* At any alignment, with pieces from one byte to about all of `max_bytes`. */
copy_case copy_case_random(copy_case_kind kind, uint64_t seed, size_t max_bytes);

/* Allocates both buffers, with guard bytes at the end, and fills them. */
void copy_case_open(copy_case *self, const location *dst, const location *src);
void copy_case_close(copy_case *self);

/* Writes new data to the source, and poisons the destination. */
void copy_case_fill(copy_case *self);

/* As copy_case_fill(), but with the bytes that the test has put in `source`. */
void copy_case_refill(copy_case *self);

ferry_status copy_case_copy(copy_case *self);
ferry_status copy_case_start(const copy_case *self, ferry_request **request);
ferry_status copy_case_add(const copy_case *self, ferry_prepared *set);

/* Whether `status` only says that the pair lacks the route that the copy case forces. */
bool copy_case_lacks_route(const copy_case *self, ferry_status status);

/* These fail the test, describing the copy case. `result` is the destination or a copy of it. */
void copy_case_check_result(const copy_case *self, ferry_status status, const test_buffer *result);
void copy_case_check(const copy_case *self, ferry_status status);

/* Copies and checks. False if the pair lacks the route. */
bool copy_case_run(copy_case *self);

#endif
