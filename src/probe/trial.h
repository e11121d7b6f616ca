/* Proving and timing one pair's protocols, in this process, on buffers of the trial's own. */
#ifndef FERRY_PROBE_TRIAL_H
#define FERRY_PROBE_TRIAL_H

#include "engine/memory.h"
#include "probe/exporter.h"
#include "probe/record.h"

typedef enum pair_shape { TWO_DEVICES, ONE_DEVICE, FROM_HOST, TO_HOST, PAIR_SHAPES } pair_shape;

typedef struct timed_pair {
    const device *dst, *src;
    curve timings;
} timed_pair;

/* A trial's source, and what it holds. */
typedef struct trial_source {
    owned_memory memory;
    bool filled;
    pattern contents; /* beyond the part that small copies use */
    size_t large_copies;
} trial_source;

/* What one process keeps from trial to trial. */
typedef struct prober {
    engine *engine;
    bool in_application; /* and not in a helper */
    bool hung;           /* a copy never drained, so no more trials can run */
    uint64_t seed;
    owned_memory host; /* for patterns */
    exporter source;   /* of IPC proofs */
    trial_source
        kept[FERRY_MEMORY_MANAGED + 1]; /* by kind, all on one endpoint, which each holds */
    /* By side: a bit for each GPU, by its index, that has run that half of the codec at length. */
    uint64_t codec_proven[2];
    /* Each protocol's latest timings, whose tunings the next pair of those models tries first. */
    timed_pair latest[PAIR_SHAPES][PROTOCOL_COUNT];
    /* Optional: told before each step how long it may take at most. */
    void (*on_step)(int64_t limit_ms);
} prober;

ferry_status prober_open(const settings *config, prober *out);
/* After a hang it frees nothing, since a device may still be using the memory. */
void prober_close(prober *p);

typedef struct trial {
    prober *prober;
    proof_request request;
    endpoint *dst_endpoint, *src_endpoint;
    owned_memory dst;
    trial_source src;
    size_t size;
    allocation imported; /* in place of `src`, while an IPC proof runs */
    size_t timed_copies;
    ferry_type type; /* of the test copies, when they are compressed */
} trial;

/* In a helper it also fails where the buffers would crowd the application's memory. */
ferry_status trial_open(prober *p, const proof_request *request, trial *out);
void trial_close(trial *t);

/* Proves the protocol and, if it holds, times it. */
void trial_run(trial *t, protocol_id protocol, proof_result *out);

/* Between trial.c and timing.c. A copy is waited for under the proof deadline. */
void trial_announce_copies(const trial *t);
ferry_status trial_copy(trial *t, const plan *chosen, size_t offset, size_t size);
ferry_status trial_time(trial *t, protocol_id protocol, proof_result *out);

#endif
