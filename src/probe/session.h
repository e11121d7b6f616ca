/*
 * What the proving thread holds while it works through pairs: a helper, and the lock of each device
 * that this has been given, so that one helper at a time runs on a GPU.
 */
#ifndef FERRY_PROBE_SESSION_H
#define FERRY_PROBE_SESSION_H

#include "probe/helper.h"

typedef struct device_lock {
    const device *on;
    int token;
} device_lock;

/* Set `config` and `stop`, and zero the rest. */
typedef struct proof_session {
    const settings *config;
    const atomic_bool *stop;
    helper helper;
    device_lock *locks;
    size_t lock_count, lock_capacity;
    int64_t began_at;
} proof_session;

/* Waits, within bounds, for the pair's devices. False if another process still has one. */
bool session_lock(proof_session *s, const pair_key *key);

/* As helper_try(), in a helper or in this process as the settings say. */
ferry_status session_try(proof_session *s, proof_request *request, result_sink *sink,
                         void *argument);

/* Ends the helper and unlocks the devices. The session can then be used again. */
void session_end(proof_session *s);

#endif
