/*
 * Ranks as child processes of a test, without a launcher. The test's own process must not have
 * opened a driver. A failed assertion in a rank fails the test.
 */
#ifndef FERRY_TESTS_COMM_CREW_H
#define FERRY_TESTS_COMM_CREW_H

#include <gpuferry/comm.h>
#include <gpuferry/explain.h>

#include "support/block.h"

enum { MAX_HANDS = 32 };

typedef struct crew_spec crew_spec;

/* One rank, in its own process. */
typedef struct hand {
    const crew_spec *spec;
    int rank, size;
    rig rig;
    const site *place;
    ferry_comm *comm; /* destroyed after the body, unless that sets it to NULL */
} hand;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the commonest fields come first. */
struct crew_spec {
    void (*body)(hand *self);
    int size;            /* default 2 */
    const char *devices; /* taken in turn; default cuda:0. The host stands in for missing OpenCL */
    ferry_transport transport;
    uint32_t timeout_ms; /* default 30 s */
    size_t staging_limit;
    const char *faults;        /* the stand-in driver's */
    void (*prepare)(int rank); /* runs first in each process */
    bool bare;                 /* the body makes the communicator itself */
    unsigned victims;          /* a bit for each rank that must end by SIGKILL, or stop */
    int variant;               /* for the body */
};

/* Also checks that none of the ranks' shared memory outlives them. */
void crew_run(crew_spec spec);

/* These two are for the ranks, and bypass gpuferry. The argument is the hand. */
ferry_allgather crew_allgather;
void crew_meet(hand *self);

/* The first makes the second return, in the other ranks. */
void crew_signal(void);
void crew_await(int signals);

ferry_peer_info peer_of(ferry_comm *comm, int rank);

/* Device `index` of a list with commas, counted round. */
void pick_device(const char *list, int index, char *name, size_t room);

/* The segments that this process has made. Fails unless each is mode 0600 and marked removed. */
size_t count_private_segments(void);

/* Sends a new pattern from one rank to another, which checks it. Other ranks do nothing. */
void pass_pattern(hand *self, const block *own, int from, int to, uint64_t seed);

/* An all-reduce of int32 that varies with `round`. If it succeeds, the sum has been checked. */
ferry_status checked_all_reduce(hand *self, size_t count, int round);

/* Runs all-reduces until one fails, which must name `culprit`; and so must a later call. */
void reduce_until_failure(hand *self, const char *culprit);

/* The signal arrives in the middle of whatever this process is then doing. */
void signal_self_soon(int signal_number);

#endif
