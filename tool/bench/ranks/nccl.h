/* NCCL as a baseline, for the jobs that it can run. */
#ifndef FERRY_TOOL_BENCH_RANKS_NCCL_H
#define FERRY_TOOL_BENCH_RANKS_NCCL_H

#include "base/error.h"
#include "tool/bench/ranks/collective.h"

struct nccl_baseline {
    rank_group *ranks;
    struct ncclComm *comms[MAX_OWN_RANKS]; /* NULL on every rank if NCCL cannot run this job */
    int version;                           /* as ncclGetVersion gives it */
    char why_absent[ERROR_TEXT_SIZE];
};

/* Every rank calls it. It succeeds without NCCL too, and `why_absent` then gives the reason. */
ferry_status nccl_open(nccl_baseline *self, rank_group *ranks);
void nccl_close(nccl_baseline *self);

typedef struct nccl_buffers {
    void *dst, *src;
} nccl_buffers;

/* These enqueue on the outgoing queues: of the only own rank, and of each with its `buffers`. */
ferry_status nccl_message(nccl_baseline *self, bool sends, void *data, size_t size, int peer);
ferry_status nccl_collective(nccl_baseline *self, collective_op op, const nccl_buffers *buffers,
                             size_t count, ferry_type type);

#endif
