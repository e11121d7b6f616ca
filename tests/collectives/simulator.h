/*
 * Runs the schedules of all ranks against each other. Memory holds descriptions of bytes and not
 * the bytes, so a call of a gigabyte costs no more than a small one.
 */
#ifndef FERRY_TESTS_COLLECTIVES_SIMULATOR_H
#define FERRY_TESTS_COLLECTIVES_SIMULATOR_H

#include "comm/schedule.h"

enum { MAX_SIMULATED_RANKS = 64 };

/* What a stretch of memory holds. */
typedef struct contents {
    size_t size;        /* the description holds for this many bytes */
    uint64_t ranks;     /* a bit for each rank whose input went into it; 0: never written */
    size_t origin;      /* where in those inputs its first byte was */
    unsigned roundings; /* the reduction steps that it has been through */
    bool in_rank_order;
    bool completed; /* an average would have been divided */
} contents;

typedef struct simulation simulation;

/*
 * Takes a spec for each rank, and runs to the end, with every send waiting for its receive. `name`
 * starts the message if the test fails, which it does on a deadlock, a message without its match,
 * a race within a round, an access out of bounds or to unwritten bytes, and a write to the result
 * before the rank has heard from all.
 */
simulation *simulate(const schedule_spec *specs, const char *name);
void simulation_free(simulation *self);

contents simulated_result(const simulation *self, int rank, size_t offset);

/* The rounds in which the rank sends or receives. */
size_t simulated_message_rounds(const simulation *self, int rank);

static inline uint64_t all_ranks(int size)
{
    return UINT64_MAX >> (64 - size);
}

#endif
