#include "probe/session.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "probe/cache.h"
#include "probe/trial.h"

enum { LOCK_WAIT_MS = 60000 };
/* After this long the devices are unlocked for a moment, so that other processes get their turn. */
#define MAX_SESSION_NS (30 * NS_PER_S)

void session_end(proof_session *s)
{
    helper_stop(&s->helper);
    while (s->lock_count > 0)
        cache_unlock(s->locks[--s->lock_count].token);
    free(s->locks);
    s->locks = NULL;
    s->lock_capacity = 0;
}

static bool is_same_card(const device *a, const device *b)
{
    return a == b || (*a->uuid && a->kind != FERRY_DEVICE_CPU && strcmp(a->uuid, b->uuid) == 0);
}

static bool lock_device(proof_session *s, const device *on, int64_t wait_ms)
{
    for (size_t i = 0; i < s->lock_count; i++) {
        if (is_same_card(s->locks[i].on, on))
            return true;
    }
    device_lock taken = {.on = on};
    if (on->backend == &host_backend)
        return true;
    if (!array_reserve(&s->locks, &s->lock_capacity, s->lock_count + 1, sizeof taken) ||
        !cache_lock_device(s->config, on, wait_ms, s->stop, &taken.token))
        return false;
    if (s->lock_count == 0)
        s->began_at = clock_ns();
    s->locks[s->lock_count++] = taken;
    return true;
}

/* The idle helper and what it has learnt are kept, unless another process takes a device. */
static void offer_devices(proof_session *s)
{
    bool regained = true;
    for (size_t i = 0; i < s->lock_count; i++)
        cache_unlock(s->locks[i].token);
    clock_sleep(20 * NS_PER_MS);
    for (device_lock *each = s->locks; each < s->locks + s->lock_count; each++)
        regained &= cache_lock_device(s->config, each->on, 0, s->stop, &each->token);
    s->began_at = clock_ns();
    if (!regained)
        session_end(s);
}

/* It never waits for one device while it holds another, so two processes cannot deadlock. */
bool session_lock(proof_session *s, const pair_key *key)
{
    if (s->lock_count > 0 && clock_ns() - s->began_at > MAX_SESSION_NS)
        offer_devices(s);
    const device *devices[2] = {key->src, key->dst};
    countdown limit = countdown_start(LOCK_WAIT_MS);
    for (size_t first = 0; !lock_device(s, devices[first], s->lock_count ? 0 : 100) ||
                           !lock_device(s, devices[!first], 0);
         first = !first) {
        session_end(s);
        if (*s->stop || countdown_expired(&limit))
            return false;
        clock_sleep(clock_ns() % (5 * NS_PER_MS)); /* so that two processes fall out of step */
    }
    return true;
}

/* An engine of its own keeps the trial out of the application's staging pool. */
static ferry_status try_here(proof_session *s, proof_request *request, result_sink *sink,
                             void *argument)
{
    prober p;
    trial t = {.prober = &p};
    TRY(prober_open(s->config, &p));
    p.in_application = true;
    ferry_status status = trial_open(&p, request, &t);
    while (request->protocols && status == FERRY_OK) {
        protocol_id protocol = next_to_try(request->protocols);
        proof_result found;
        trial_run(&t, protocol, &found);
        sink(argument, protocol, &found);
        request->protocols &= ~PROTOCOL_BIT(protocol);
        if (p.hung && request->protocols)
            status = fail(FERRY_TIMEOUT, "an earlier test copy hangs");
        else if (*s->stop)
            status = fail(FERRY_INVALID, "the context was closed");
    }
    trial_close(&t);
    prober_close(&p);
    return status;
}

ferry_status session_try(proof_session *s, proof_request *request, result_sink *sink,
                         void *argument)
{
    proof_mode mode = s->config->proofs;
    if (mode == PROOF_NEVER)
        return fail(FERRY_UNSUPPORTED, "GPUFERRY_PROOF is set to never");
    if (mode == PROOF_IN_PROCESS)
        return try_here(s, request, sink, argument);
    ferry_status status = helper_try(&s->helper, s->config, request, s->stop, sink, argument);
    if (status != FERRY_OK && mode == PROOF_FALLBACK && !*s->stop)
        return try_here(s, request, sink, argument);
    return status;
}
