/* NCCL as a baseline, for the jobs that it can run. */
#ifndef FERRY_TOOL_BENCH_RANKS_NCCL_H
#define FERRY_TOOL_BENCH_RANKS_NCCL_H

#include "base/error.h"
#include "tool/bench/ranks/collective.h"

struct nccl_rival {
    team *ranks;
    struct ncclComm *comm; /* NULL on every rank if NCCL sits this job out */
    char absence[ERROR_TEXT_SIZE];
};

/* Every rank calls it. It succeeds without NCCL too, and `absence` then says why. */
ferry_status nccl_open(nccl_rival *self, team *ranks);
void nccl_close(nccl_rival *self);

/* These enqueue on the station's outgoing lane; nccl_wait() waits for that. */
ferry_status nccl_message(nccl_rival *self, bool sends, void *data, size_t size, int peer);
ferry_status nccl_collective(nccl_rival *self, collective_op op, void *dst, void *src, size_t count,
                             ferry_type type);
ferry_status nccl_wait(nccl_rival *self);

#endif
