/* Measures one collective. Reductions are sums, and the root is rank 0. */
#ifndef FERRY_TOOL_BENCH_RANKS_COLLECTIVE_H
#define FERRY_TOOL_BENCH_RANKS_COLLECTIVE_H

#include "tool/bench/ranks/rank_data.h"
#include "tool/bench/ranks/rank_timer.h"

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

typedef struct collective_spec {
    collective_op op;
    size_t size; /* of the larger buffer; rounded down to whole elements, of which it takes one */
    rank_data data;
    /* A bit for each run_mode. Where ours cannot enqueue, it is timed blocking instead. */
    unsigned modes;
    ferry_compression compression;
    nccl_baseline *nccl;
    double seconds;
} collective_spec;

typedef struct collective_timing {
    double seconds; /* 0: it was not timed */
    double return_seconds;
    bool wrong;
} collective_timing;

typedef struct collective_result {
    size_t bytes;
    double bus_factor; /* bus bandwidth over algorithm bandwidth, as in nccl-tests */
    size_t rounds;
    collective_timing ours[MODE_COUNT], nccl[MODE_COUNT];
    ferry_collective_plan plan; /* of an all-reduce of `bytes`; zeroed if it was not asked for */
} collective_result;

/* Every rank calls it, and gets the same result. */
ferry_status collective_measure(rank_group *ranks, const collective_spec *spec,
                                collective_result *found);

#endif
