/*
 * Ranks as child processes of a test, without a launcher. The test's own process must not have
 * opened a driver. A failed assertion in a rank fails the test.
 */
#ifndef FERRY_TESTS_COMM_RANK_PROCS_H
#define FERRY_TESTS_COMM_RANK_PROCS_H

#include <gpuferry/comm.h>
#include <gpuferry/explain.h>

#include "support/test_buffer.h"

enum { MAX_RANK_PROCS = 32 };

typedef struct rank_procs_spec rank_procs_spec;

/* One rank, in its own process. */
typedef struct rank_proc {
    const rank_procs_spec *spec;
    int rank, size;
    fixture devices;
    const location *place;
    ferry_comm *comm; /* destroyed after the body, unless that sets it to NULL */
} rank_proc;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the commonest fields come first. */
struct rank_procs_spec {
    void (*body)(rank_proc *self);
    int size;            /* default 2 */
    const char *devices; /* taken in turn; default cuda:0. The host stands in for missing OpenCL */
    ferry_transport transport;
    uint32_t timeout_ms; /* default 30 s */
    size_t staging_limit;
    const char *faults;        /* the stand-in driver's */
    const char *cache;         /* the name of a proof cache of the run's own; default: `faults` */
    const char *verify;        /* GPUFERRY_VERIFY */
    void (*prepare)(int rank); /* runs first in each process */
    bool bare;                 /* the body makes the communicator itself */
    unsigned victims;          /* a bit for each rank that must end by SIGKILL, or stop */
    int variant;               /* for the body */
};

/* Also checks that none of the ranks' shared memory outlives them. */
void rank_procs_run(rank_procs_spec spec);

/*
 * An all-gather and a barrier for the ranks, which bypass gpuferry. The all-gather's argument is
 * the rank_proc.
 */
ferry_allgather rank_procs_allgather;
void rank_procs_barrier(rank_proc *self);

/* rank_procs_await() returns once other ranks have called rank_procs_signal() that many times. */
void rank_procs_signal(void);
void rank_procs_await(int signals);

ferry_peer_info peer_of(ferry_comm *comm, int rank);

/* Device `index` of a list with commas, counted round. */
void pick_device(const char *list, int index, char *name, size_t room);

/* The segments that this process has made. Fails unless each is mode 0600 and marked removed. */
size_t count_private_segments(void);

/* Sends a new pattern from one rank to another, which checks it. Other ranks do nothing. */
void pass_pattern(rank_proc *self, const test_buffer *own, int from, int to, uint64_t seed);

/* An all-reduce of int32 that varies with `round`. If it succeeds, the sum has been checked. */
ferry_status checked_all_reduce(rank_proc *self, size_t count, int round);

/* Runs all-reduces until one fails, which must name `culprit`; and so must a later call. */
void reduce_until_failure(rank_proc *self, const char *culprit);

/* The signal arrives in the middle of whatever this process is then doing. */
void signal_self_soon(int signal_number);

#endif
