/* One rank fails in the middle of a run of enqueued calls. */
#ifndef FERRY_TESTS_COLLECTIVES_FAULTS_H
#define FERRY_TESTS_COLLECTIVES_FAULTS_H

#include "collectives/own_ranks.h"

typedef enum fault_kind {
    FAULT_OTHER_CALL,
    FAULT_REFUSED_CALL, /* it carries on after a call that only it refused */
    FAULT_ABORT,
    FAULT_DESTROY,
    FAULT_NO_CALL, /* it stops calling; this and FAULT_STOP last until the time-out */
    FAULT_STOP,    /* this and the rest need a process for each rank */
    FAULT_KILL,
    FAULT_DEVICE /* one of its kernels fails, and its process ends when it sees that */
} fault_kind;

/* Short only where it has to run out, since a slow machine must not reach it otherwise. */
static inline uint32_t fault_timeout_ms(fault_kind kind)
{
    return kind == FAULT_NO_CALL || kind == FAULT_STOP ? 1000 : 100000;
}

static inline int fault_victim(uint64_t seed, int size)
{
    return (int)(seed % (uint64_t)size);
}

/*
 * The seed chooses the calls, the victim and the moment. Every other rank's stream must end, and
 * its status and its next call must name the victim.
 */
void run_into_fault(own_ranks *ranks, fault_kind kind, uint64_t seed);

#endif
