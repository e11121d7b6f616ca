/* A copy case between a producer and a consumer on the caller's streams, with one of them late. */
#ifndef FERRY_TESTS_SEQUENCE_H
#define FERRY_TESTS_SEQUENCE_H

#include "support/copy_case.h"
#include "support/release_counter.h"

/*
 * Copies an open copy case with each stream late in turn, by the asynchronous call or as a prepared
 * transfer of `context`, and fails the test if an ordering is lost. One end must be a device, and
 * the pair must have the route.
 */
void check_sequence(copy_case *sent);
void check_prepared_sequence(copy_case *sent, ferry_context *context);

/* An open list, staged within one device, whose source reports its release. */
copy_case copy_case_with_counter(const location *device, release_counter *released);

/* A committed set of these open copy cases. */
ferry_prepared *prepare_copy_cases(ferry_context *context, const copy_case *cases, size_t count);

#endif
