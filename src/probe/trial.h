/* Proving and timing one pair's routes, in this process, on buffers of the trial's own. */
#ifndef FERRY_PROBE_TRIAL_H
#define FERRY_PROBE_TRIAL_H

#include "engine/memory.h"
#include "probe/record.h"

/* For a step that tries no route, such as starting a driver or filling a buffer. */
enum { SETUP_LIMIT_MS = 60000 };

typedef struct trial {
    engine *engine;
    endpoint *dst_endpoint, *src_endpoint;
    owned_memory dst, src, host;
    size_t size;
    bool hung; /* a copy never drained, so the trial can run no more */
    uint64_t seed;
    ferry_type type; /* of the test copies, when they are compressed */
    size_t timed_copies;
    /* Optional: told before each step how long it may take at most. */
    void (*on_step)(int64_t limit_ms);
} trial;

/* With `spare_memory`, it also fails where the buffers would crowd the application's memory. */
ferry_status trial_open(engine *e, const pair_key *key, bool spare_memory, trial *out);
void trial_close(trial *t);

/* Proves the protocol and, if it holds, times it. */
void trial_run(trial *t, protocol_id protocol, proof_result *out);

/* Between trial.c and timing.c. A copy is waited for under the proof deadline. */
void trial_announce_copies(const trial *t);
ferry_status trial_copy(trial *t, const plan *chosen, size_t dst_offset, size_t src_offset,
                        size_t size);
ferry_status trial_time(trial *t, protocol_id protocol, curve *out);

#endif
