/* Cases that lie side by side in one buffer for each rank, so that they run with no wait between.
 */
#ifndef FERRY_TESTS_COLLECTIVES_BATCH_H
#define FERRY_TESTS_COLLECTIVES_BATCH_H

#include "collectives/own_ranks.h"

typedef enum call_mode {
    HOST_DRIVEN,
    EAGER,
    CHANGING_STREAMS, /* eager, with each call on another stream than the one before */
    CAPTURED,         /* and replayed twice, with other data each time */
    CAPTURED_ON_CHANGING_STREAMS
} call_mode;

typedef struct batch_share {
    test_buffer buffer;
    case_layout *layouts;
    unsigned char *before, *after; /* images of the buffer */
} batch_share;

/* Start it with its ranks alone. */
typedef struct batch {
    own_ranks *ranks;
    call_case *cases;
    size_t count, capacity;
    batch_share shares[MAX_CASE_RANKS]; /* for each own rank */
} batch;

void batch_add(batch *self, call_case added);

/* Every kind of call at about that size, in place and not, with types and roots that vary. */
void batch_add_every_kind(batch *self, size_t bytes);

/* Every type with every reduction, or one pair in `stride`. The kinds that reduce take turns. */
void batch_add_every_reduction(batch *self, size_t bytes, size_t stride);

/* Writes new inputs to the buffers, which the first call allocates. No case may be added later. */
void batch_load(batch *self, uint64_t seed);

/* The stream and the flags of a rank's call number `index`. */
ferry_message_options call_options(const own_rank *own, call_mode mode, size_t index);

/* Makes one case's call on every own rank, and gives the first failure. */
ferry_status batch_call(batch *self, size_t index, call_mode mode);
void batch_call_all(batch *self, call_mode mode);

/* `found` is a copy of an own rank's buffer. Every byte counts: results, sources and the gaps. */
void batch_expect(const batch *self, int own, const unsigned char *found);
void batch_check(const batch *self);
void batch_check_unwritten(const batch *self);

void batch_close(batch *self);

/* Loads, calls, checks and closes. */
void batch_run(batch *self, call_mode mode);

#endif
