#include "probe/pairs.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "probe/cache.h"
#include "probe/helper.h"
#include "probe/trial.h"

enum { BUCKETS = 256 };

typedef struct snapshot {
    pair_record record;
    struct snapshot *older; /* kept, because copies read records without a lock */
} snapshot;

struct pair {
    pair_key key;
    _Atomic(snapshot *) latest;
    _Atomic uint32_t settled; /* PROTOCOL_BITs that are known, pending, or were tried in vain */
    uint32_t queued, running;
    bool again;
    unsigned waiters;
    pair *next_in_bucket, *next_queued;
};

struct pairs {
    const settings *config;
    _Atomic(pair *) buckets[BUCKETS]; /* only ever added to, at the front */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pair *queue;
    bool has_thread;
    pthread_t thread;
    atomic_bool stopping;
};

ferry_status pairs_create(const settings *config, pairs **out)
{
    pairs *all = calloc(1, sizeof *all);
    if (!all)
        return fail(FERRY_NO_MEMORY, "no memory for the table of pairs");
    all->config = config;
    pthread_mutex_init(&all->lock, NULL);
    condition_init(&all->changed);
    *out = all;
    return FERRY_OK;
}

void pairs_stop(pairs *all)
{
    pthread_mutex_lock(&all->lock);
    all->stopping = true;
    bool has_thread = all->has_thread;
    all->has_thread = false;
    pthread_cond_broadcast(&all->changed);
    pthread_mutex_unlock(&all->lock);
    if (has_thread)
        pthread_join(all->thread, NULL);
}

void pairs_destroy(pairs *all)
{
    if (!all)
        return;
    pairs_stop(all);
    for (size_t i = 0; i < BUCKETS; i++) {
        for (pair *each = all->buckets[i], *next; each; each = next) {
            for (snapshot *s = each->latest, *older; s; s = older) {
                older = s->older;
                free(s);
            }
            next = each->next_in_bucket;
            free(each);
        }
    }
    pthread_cond_destroy(&all->changed);
    pthread_mutex_destroy(&all->lock);
    free(all);
}

pair_key pair_key_of(const allocation *dst, const allocation *src)
{
    const device *to = dst->endpoint->device;
    const device *from = src->endpoint->device;
    return (pair_key){.dst = to,
                      .src = from,
                      .dst_kind = dst->kind,
                      .src_kind = src->kind,
                      .apart = to->context_group == from->context_group &&
                               dst->endpoint->native != src->endpoint->native};
}

static uint32_t known_protocols(const pair_record *record)
{
    uint32_t known = 0;
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        if (record->protocols[protocol].result != FERRY_VERDICT_UNTRIED)
            known |= PROTOCOL_BIT(protocol);
    }
    return known;
}

static pair *search(pair *first, const pair_key *key)
{
    for (pair *each = first; each; each = each->next_in_bucket) {
        const pair_key *k = &each->key;
        if (k->dst == key->dst && k->src == key->src && k->dst_kind == key->dst_kind &&
            k->src_kind == key->src_kind && k->apart == key->apart)
            return each;
    }
    return NULL;
}

static pair *create_pair(const pairs *all, const pair_key *key)
{
    pair *fresh = calloc(1, sizeof *fresh);
    snapshot *first = calloc(1, sizeof *first);
    if (!fresh || !first) {
        free(fresh);
        free(first);
        return NULL;
    }
    cache_load(all->config, key, &first->record);
    fresh->key = *key;
    fresh->latest = first;
    fresh->settled = known_protocols(&first->record);
    return fresh;
}

ferry_status pair_find(pairs *all, const pair_key *key, pair **out)
{
    _Atomic(pair *) *bucket = &all->buckets[(key->src->index * 17 + key->dst->index) % BUCKETS];
    pair *found = search(*bucket, key);
    if (!found) {
        pthread_mutex_lock(&all->lock);
        found = search(*bucket, key);
        if (!found) {
            found = create_pair(all, key);
            if (found) {
                found->next_in_bucket = *bucket;
                *bucket = found;
            }
        }
        pthread_mutex_unlock(&all->lock);
    }
    if (!found)
        return fail(FERRY_NO_MEMORY, "no memory for a pair of devices");
    *out = found;
    return FERRY_OK;
}

const pair_record *pair_known(pair *which)
{
    snapshot *latest = which->latest;
    return &latest->record;
}

typedef struct proof_task {
    pairs *all;
    pair *which;
} proof_task;

static void publish(const proof_task *task, protocol_id protocol, const proof_result *found)
{
    pair *which = task->which;
    snapshot *newer = malloc(sizeof *newer);
    pthread_mutex_lock(&task->all->lock);
    if (newer) {
        *newer = (snapshot){*pair_known(which), which->latest};
        newer->record.protocols[protocol] = *found;
        which->latest = newer;
    }
    which->running &= ~PROTOCOL_BIT(protocol);
    pthread_cond_broadcast(&task->all->changed);
    pthread_mutex_unlock(&task->all->lock);
    log_line(task->all->config->log, LOG_INFO, "%s -> %s, %s: %s%s%s", which->key.src->name,
             which->key.dst->name, protocol_name(protocol), verdict_name(found->result),
             *found->detail ? ": " : "", found->detail);
}

static void store_and_publish(void *argument, protocol_id protocol, const proof_result *found)
{
    const proof_task *task = argument;
    if (found->result != FERRY_VERDICT_UNTRIED)
        cache_store(task->all->config, &task->which->key, protocol, found);
    publish(task, protocol, found);
}

/* An engine of its own keeps the trial out of the application's staging pool. */
static ferry_status try_here(proof_task *task, uint32_t *protocols)
{
    engine *e;
    trial t = {0};
    TRY(engine_create(task->all->config, &e));
    ferry_status status = trial_open(e, &task->which->key, false, &t);
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT && status == FERRY_OK; protocol++) {
        if (!(*protocols & PROTOCOL_BIT(protocol)))
            continue;
        proof_result found;
        trial_run(&t, protocol, &found);
        store_and_publish(task, protocol, &found);
        *protocols &= ~PROTOCOL_BIT(protocol);
        if (t.hung) /* the engine stays, since a device may still be using its memory */
            return *protocols ? fail(FERRY_TIMEOUT, "an earlier test copy hangs") : FERRY_OK;
        if (task->all->stopping)
            status = fail(FERRY_INVALID, "the context was closed");
    }
    trial_close(&t);
    engine_destroy(e);
    return status;
}

static ferry_status try_somewhere(proof_task *task, uint32_t *protocols)
{
    const settings *config = task->all->config;
    if (config->proofs == PROOF_NEVER)
        return fail(FERRY_UNSUPPORTED, "GPUFERRY_PROOF is set to never");
    if (config->proofs == PROOF_IN_PROCESS)
        return try_here(task, protocols);
    ferry_status status = helper_try(config, &task->which->key, protocols, &task->all->stopping,
                                     store_and_publish, task);
    if (status != FERRY_OK && config->proofs == PROOF_FALLBACK && !task->all->stopping)
        return try_here(task, protocols);
    return status;
}

/* Another process may have tried the pair while this one waited for the lock. */
static void adopt_from_cache(proof_task *task, uint32_t *protocols)
{
    pair_record cached = {0};
    cache_load(task->all->config, &task->which->key, &cached);
    uint32_t adopted = *protocols & known_protocols(&cached);
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        if (adopted & PROTOCOL_BIT(protocol))
            publish(task, protocol, &cached.protocols[protocol]);
    }
    *protocols &= ~adopted;
}

static void run_task(proof_task *task, uint32_t protocols, bool again)
{
    int token = cache_lock_pair(task->all->config, &task->which->key, &task->all->stopping);
    if (!again)
        adopt_from_cache(task, &protocols);
    ferry_status status = protocols ? try_somewhere(task, &protocols) : FERRY_OK;
    cache_unlock(token);
    if (status == FERRY_OK || task->all->stopping)
        return;
    proof_result untried = {.result = FERRY_VERDICT_UNTRIED};
    snprintf(untried.detail, sizeof untried.detail, "%s", error_text());
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        /* A route that is known to be broken stays so until a new proof clears it. */
        const proof_result *before = &pair_known(task->which)->protocols[protocol];
        if (protocols & PROTOCOL_BIT(protocol))
            publish(task, protocol, verdict_is_fault(before->result) ? before : &untried);
    }
}

/* A pair that somebody waits for goes first. */
static pair *dequeue(pairs *all)
{
    pair **at = &all->queue;
    while (*at && (*at)->waiters == 0)
        at = &(*at)->next_queued;
    if (!*at)
        at = &all->queue;
    pair *next = *at;
    *at = next->next_queued;
    return next;
}

static void *serve(void *argument)
{
    pairs *all = argument;
    pthread_mutex_lock(&all->lock);
    while (!all->stopping) {
        if (!all->queue) {
            pthread_cond_wait(&all->changed, &all->lock);
            continue;
        }
        pair *which = dequeue(all);
        uint32_t protocols = which->running = which->queued;
        bool again = which->again;
        which->queued = 0;
        which->again = false;
        pthread_mutex_unlock(&all->lock);
        run_task(&(proof_task){all, which}, protocols, again);
        pthread_mutex_lock(&all->lock);
        which->running = 0;
        pthread_cond_broadcast(&all->changed);
    }
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

static void enqueue(pairs *all, pair *which, uint32_t protocols, bool again)
{
    pthread_mutex_lock(&all->lock);
    if (!again)
        protocols &= ~which->settled;
    if (!all->has_thread && !all->stopping)
        all->has_thread = thread_start("ferry-prover", serve, all, &all->thread) == FERRY_OK;
    if (protocols && all->has_thread) {
        if (!which->queued) {
            pair **end = &all->queue;
            while (*end)
                end = &(*end)->next_queued;
            *end = which;
            which->next_queued = NULL;
        }
        which->queued |= protocols;
        which->settled |= protocols;
        which->again |= again;
        pthread_cond_broadcast(&all->changed);
    }
    pthread_mutex_unlock(&all->lock);
}

void pair_request(pairs *all, pair *which, uint32_t protocols)
{
    if (protocols & ~which->settled)
        enqueue(all, which, protocols, false);
}

void pair_request_again(pairs *all, pair *which, uint32_t protocols)
{
    enqueue(all, which, protocols, true);
}

void pair_await(pairs *all, pair *which, uint32_t protocols)
{
    pthread_mutex_lock(&all->lock);
    which->waiters++;
    while ((which->queued | which->running) & protocols && !all->stopping)
        pthread_cond_wait(&all->changed, &all->lock);
    which->waiters--;
    pthread_mutex_unlock(&all->lock);
}
