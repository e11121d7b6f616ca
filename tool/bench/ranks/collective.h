/* Measures one collective. Reductions are sums, and the root is rank 0. */
#ifndef FERRY_TOOL_BENCH_RANKS_COLLECTIVE_H
#define FERRY_TOOL_BENCH_RANKS_COLLECTIVE_H

#include "tool/bench/ranks/rank_group.h"

typedef struct nccl_baseline nccl_baseline;

typedef enum collective_op {
    OP_BROADCAST,
    OP_REDUCE,
    OP_ALL_REDUCE,
    OP_ALL_GATHER,
    OP_REDUCE_SCATTER,
    OP_ALL_TO_ALL,
    OP_BARRIER,
    OP_COUNT
} collective_op;

/* "all-reduce" and so on. */
const char *collective_name(collective_op op);

size_t element_width(ferry_type type);

typedef struct collective_spec {
    collective_op op;
    size_t size; /* of the larger buffer; rounded down to whole elements, of which it takes one */
    ferry_type type;
    ferry_compression compression;
    nccl_baseline *nccl;
    double seconds;
} collective_spec;

typedef struct collective_result {
    size_t bytes;
    double seconds, nccl_seconds; /* 0: NCCL was not timed */
    double bus_factor;            /* bus bandwidth over algorithm bandwidth, as in nccl-tests */
    size_t rounds;
    bool wrong, nccl_wrong;
} collective_result;

/* Every rank calls it, and gets the same result. */
ferry_status collective_measure(rank_group *ranks, const collective_spec *spec,
                                collective_result *found);

#endif
