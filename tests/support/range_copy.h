/* One copy, checked byte for byte: its range, the guard bytes around it, and its source. */
#ifndef FERRY_TESTS_SUPPORT_RANGE_COPY_H
#define FERRY_TESTS_SUPPORT_RANGE_COPY_H

#include "support/test_buffer.h"

typedef struct range_copy {
    const test_buffer *dst, *src;
    size_t dst_offset, src_offset, size;
    ferry_route route;
    size_t chunk_size;
    uint64_t seed;       /* set by range_copy_prepare() */
    ferry_report report; /* set by range_copy_copy() */
} range_copy;

/* These are for any thread. Writes a new pattern to the source and poisons the destination. */
void range_copy_prepare(range_copy *attempt);
ferry_copy_options range_copy_options(const range_copy *attempt);
ferry_status range_copy_copy(range_copy *attempt);
ferry_status range_copy_start(const range_copy *attempt, ferry_request **request);

/* Each describes the copy on stderr when it gives false. */
bool range_copy_arrived(const range_copy *attempt);
bool range_copy_source_intact(const range_copy *attempt);
bool range_copy_succeeded(const range_copy *attempt, ferry_status status);

/* All of the above. True also if the pair lacks the route that the copy forces. */
bool range_copy_passes(range_copy *attempt);

/*
 * Copies at odd offsets between new buffers, or fails the test. Gives AUTO if the pair lacks the
 * route.
 */
ferry_route check_copy(const location *dst, const location *src, size_t size, ferry_route route);

#endif
