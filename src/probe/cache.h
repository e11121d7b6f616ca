/*
 * Proofs kept on disk, for this boot of this machine. Nothing here can fail: a file that is
 * missing, damaged, stale or read-only only costs a new proof.
 */
#ifndef FERRY_PROBE_CACHE_H
#define FERRY_PROBE_CACHE_H

#include <stdatomic.h>

#include "probe/record.h"

/*
 * Adds what the user's cache and the administrator's file know. A fault in either one stands. A
 * file is parsed again only when it has changed.
 */
void cache_load(const settings *config, const pair_key *key, pair_record *into);

/*
 * Stores the results of these PROTOCOL_BITs, but no crash or hang that this job's limits may have
 * caused. Disturbed timings never replace clean ones. A fault stays, unless `clears_faults`.
 */
void cache_store(const settings *config, const pair_key *key, uint32_t protocols,
                 const pair_record *found, bool clears_faults);

/*
 * Takes the lock that one process holds while its helper uses the device, and gives a token for
 * cache_unlock(). False if it is not free within `wait_ms`, or before `*stop`.
 */
bool cache_lock_device(const settings *config, const device *on, int64_t wait_ms,
                       const atomic_bool *stop, int *token);
void cache_unlock(int token);

#endif
