/* Which NIC to use with a GPU, and which GPUs to use for a job. Calls no driver. */
#ifndef FERRY_TOOL_MODEL_MACHINE_ADVICE_H
#define FERRY_TOOL_MODEL_MACHINE_ADVICE_H

#include "tool/topology/machine.h"

typedef struct nic_advice {
    int nic; /* the nearest, preferring those with RDMA; or NO_INDEX */
    link_kind path;
    answer gpudirect; /* whether GPUDirect RDMA is plausible */
    const char *why;
} nic_advice;

nic_advice advise_nic(const machine *m, size_t gpu);

/* "plausible", "unlikely" or "unknown". */
const char *gpudirect_verdict(answer gpudirect);

typedef enum job_kind {
    JOB_PEER, /* mostly copies between its GPUs */
    JOB_HOST  /* mostly copies from the host */
} job_kind;

/*
 * The best `wanted` of the first `among` GPUs, in rising order: the set whose worst pair is best,
 * and then the best on average. Exact up to 16 GPUs, and greedy beyond.
 */
ferry_status advise_gpus(const machine *m, size_t among, size_t wanted, job_kind job,
                         size_t picked[MAX_GPUS]);

#endif
