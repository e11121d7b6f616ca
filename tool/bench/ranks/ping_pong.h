/* Measures messages between two ranks: a round trip, halved. */
#ifndef FERRY_TOOL_BENCH_RANKS_PING_PONG_H
#define FERRY_TOOL_BENCH_RANKS_PING_PONG_H

#include "tool/bench/ranks/collective.h"

typedef struct ping_pong_spec {
    int ranks[2]; /* the first one starts */
    size_t size;
    const unsigned char *payload; /* equal on both, with PAYLOAD_SLACK bytes beyond `size` */
    ferry_type type;
    ferry_compression compression;
    bool against_staged; /* the first rank also times a staged copy within its device */
    nccl_baseline *nccl; /* may be NULL */
    double seconds;
} ping_pong_spec;

typedef struct ping_pong_result {
    double seconds, staged_seconds, nccl_seconds; /* one way; 0 for what was not timed */
    uint64_t wire_bytes;                          /* of one message */
    size_t rounds;
    /* As each of the two saw it, after the last message that it received. */
    ferry_peer_info links[2];
    bool wrong_at[2];
    bool staged_wrong, nccl_wrong;
} ping_pong_result;

/* Every rank calls it, also those that only wait, and gets the same result. */
ferry_status ping_pong_measure(rank_group *ranks, const ping_pong_spec *spec,
                               ping_pong_result *found);

#endif
