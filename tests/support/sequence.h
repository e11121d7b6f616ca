/* A parcel between a producer and a consumer on the caller's streams, with one of them late. */
#ifndef FERRY_TESTS_SEQUENCE_H
#define FERRY_TESTS_SEQUENCE_H

#include "support/notice.h"
#include "support/parcel.h"

/*
 * Copies an open parcel with each stream late in turn, by the asynchronous call or as a prepared
 * transfer of `context`, and fails the test if an ordering is lost. One end must be a device, and
 * the pair must have the route.
 */
void check_sequence(parcel *sent);
void check_prepared_sequence(parcel *sent, ferry_context *context);

/* An open list, staged within one device, whose source reports its release. */
parcel noticed_parcel(const site *device, notice *released);

/* A committed set of these open parcels. */
ferry_prepared *prepare_parcels(ferry_context *context, const parcel *parcels, size_t count);

#endif
