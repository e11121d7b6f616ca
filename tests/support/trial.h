/* One copy, checked byte for byte: its range, the guard bytes around it, and its source. */
#ifndef FERRY_TESTS_TRIAL_H
#define FERRY_TESTS_TRIAL_H

#include "support/block.h"

typedef struct trial {
    const block *dst, *src;
    size_t dst_offset, src_offset, size;
    ferry_route route;
    size_t chunk_size;
    uint64_t seed;       /* set by trial_prepare() */
    ferry_report report; /* set by trial_copy() */
} trial;

/* These are for any thread. Writes a new pattern to the source and poisons the destination. */
void trial_prepare(trial *attempt);
ferry_copy_options trial_options(const trial *attempt);
ferry_status trial_copy(trial *attempt);
ferry_status trial_start(const trial *attempt, ferry_request **request);

/* Each describes the trial on stderr when it gives false. */
bool trial_arrived(const trial *attempt);
bool trial_source_intact(const trial *attempt);
bool trial_succeeded(const trial *attempt, ferry_status status);

/* All of the above. True also if the pair lacks the route that the trial forces. */
bool trial_passes(trial *attempt);

/* Copies at odd offsets between new blocks, or fails the test. Gives AUTO if the route is lacking.
 */
ferry_route check_copy(const site *dst, const site *src, size_t size, ferry_route route);

#endif
