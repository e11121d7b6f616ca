/*
 * Proofs kept on disk, for this host and this boot. Nothing here can fail: a file that is missing,
 * damaged, stale or read-only only costs a new proof.
 */
#ifndef FERRY_PROBE_CACHE_H
#define FERRY_PROBE_CACHE_H

#include <stdatomic.h>

#include "probe/record.h"

/* Adds what the user's cache and the administrator's file know. A fault in either one stands. */
void cache_load(const settings *config, const pair_key *key, pair_record *into);

void cache_store(const settings *config, const pair_key *key, protocol_id protocol,
                 const proof_result *found);

/*
 * Waits, within bounds and until `*stop`, to be the only process that tries these two devices.
 * Gives a token for cache_unlock().
 */
int cache_lock_pair(const settings *config, const pair_key *key, const atomic_bool *stop);
void cache_unlock(int token);

#endif
