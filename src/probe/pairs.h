/* What a context knows of each pair, and the thread that finds out more, one pair at a time. */
#ifndef FERRY_PROBE_PAIRS_H
#define FERRY_PROBE_PAIRS_H

#include "probe/record.h"

typedef struct pairs pairs;
typedef struct pair pair;

/* `config` must outlive it. */
ferry_status pairs_create(const settings *config, pairs **out);

/* Ends a proof in progress, and wakes those who wait for it. */
void pairs_stop(pairs *all);
void pairs_destroy(pairs *all);

pair_key pair_key_of(const allocation *dst, const allocation *src);

/* The first call for a key reads the cache. The pair lives as long as `all`. */
ferry_status pair_find(pairs *all, const pair_key *key, pair **out);

/*
 * What is known now. A record never changes and lives as long as the pair; each result makes a new
 * one.
 */
const pair_record *pair_known(pair *which);

/* Has these PROTOCOL_BITs tried in the background, unless they are known or were tried in vain. */
void pair_request(pairs *all, pair *which, uint32_t protocols);

/* Has them tried whatever is known. `flags` may hold FERRY_PROVE_FAR_END. */
void pair_request_again(pairs *all, pair *which, uint32_t protocols, uint32_t flags);

/* Returns when none of them is pending any more. */
void pair_await(pairs *all, pair *which, uint32_t protocols);

/* Records that the protocol delivered wrong bytes in service, also in the cache. */
void pair_retire(pairs *all, pair *which, protocol_id protocol, const char *detail);

/* How often it has been called for this pair before. */
unsigned pair_count_small_copy(pair *which);

#endif
