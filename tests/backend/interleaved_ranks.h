/* Ranks whose window kernels run on the CPU with full groups, which take turns at random. */
#ifndef FERRY_TESTS_INTERLEAVED_RANKS_H
#define FERRY_TESTS_INTERLEAVED_RANKS_H

#include "backend/backend.h"
#include "backend/wavefronts.h"
#include "kernel/window.h"

enum { MAX_INTERLEAVED_RANKS = 3, GROUPS_A_RANK = 2, MAX_QUEUED_KERNELS = 16 };

typedef struct queued_kernel {
    launch kernel;        /* its places are offsets in the arena */
    bool after_all_ranks; /* it starts once every rank has come as far, as a host-gated one does */
    bool behind_gates;    /* it starts once its peers' GATE_POSTED are open, as a gated one does */
    const char *name;
    const u8 *result, *due; /* of a call's last kernel; otherwise NULL */
    size_t size;
} queued_kernel;

typedef struct interleaved_rank {
    window_state *state;
    u8 *outbox;
    queued_kernel queue[MAX_QUEUED_KERNELS];
    u32 count, current;
    u32 running; /* a bit for each group of the current kernel */
} interleaved_rank;

typedef struct interleaved_ranks {
    u32 ranks;
    uint64_t seed;
    u8 *arena;
    size_t used;
    window_board *board;
    interleaved_rank each[MAX_INTERLEAVED_RANKS];
    size_t steps;    /* of all groups so far */
    size_t abort_at; /* the step at which the host aborts every rank; 0: never */
    u32 checked;     /* results */
} interleaved_ranks;

/* The windows start with their cleaning due, just below the wrap of their collectives' turns. */
void ranks_open(interleaved_ranks *all, u32 ranks, uint64_t seed);
void ranks_close(interleaved_ranks *all);

/* Zeros in the arena, with more behind them that must stay so. */
place ranks_take(interleaved_ranks *all, size_t size);

void ranks_add(interleaved_ranks *all, u32 rank, const queued_kernel *next);

/*
 * Runs every queue to its end. Fails the test if that never comes, if a group's work-items diverge
 * at a barrier, if a gate is open before its peer has posted, or if a rank that has not failed
 * shows a call's ticket before its result is right.
 */
void ranks_run(interleaved_ranks *all);

#endif
