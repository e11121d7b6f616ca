#include "probe/trial.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "route/route.h"

/* Enough to go round the largest ring. */
#define RING_PROOF_SIZE (40 * MIB)
/*
 * The source starts with SMALL_SIZE bytes that are filled anew for each small copy. The rest is
 * filled once: each large copy starts a SHIFT further on, so that it expects bytes that no earlier
 * one has left in the destination.
 */
#define SMALL_SIZE MIB
#define SHIFT (4 * KIB)
enum { MAX_SHIFTS = 64 };

static size_t source_size(const trial *t)
{
    return SMALL_SIZE + t->size + MAX_SHIFTS * SHIFT;
}

ferry_status prober_open(const settings *config, prober *out)
{
    *out = (prober){.seed = (uint64_t)clock_ns()};
    return engine_create(config, &out->engine);
}

static void free_kept_sources(prober *p, const endpoint *except_on)
{
    for (trial_source *each = p->kept; each < p->kept + COUNT_OF(p->kept); each++) {
        endpoint *at = each->memory.view.endpoint;
        if (!at || at == except_on)
            continue;
        memory_free(&each->memory);
        endpoint_release(p->engine, at);
        *each = (trial_source){0};
    }
}

void prober_close(prober *p)
{
    exporter_stop(&p->source);
    if (p->hung)
        return;
    free_kept_sources(p, NULL);
    memory_free(&p->host);
    engine_destroy(p->engine);
}

static void announce(const trial *t, int64_t limit_ms)
{
    if (t->prober->on_step)
        t->prober->on_step(limit_ms);
}

void trial_announce_copies(const trial *t)
{
    announce(t, t->prober->engine->config.proof_timeout_ms);
}

static size_t free_bytes_of(endpoint *at)
{
    size_t available;
    return at->backend->free_bytes && at->backend->free_bytes(at, &available) == FERRY_OK
               ? available
               : SIZE_MAX;
}

static ferry_status allocate_side(const trial *t, endpoint *at, ferry_memory kind, endpoint *other,
                                  size_t size, owned_memory *out)
{
    size_t available = t->prober->in_application ? SIZE_MAX : free_bytes_of(at);
    if (available < PROOF_ROOM_FACTOR * t->size)
        return fail(FERRY_NO_MEMORY, "%s has only %s of memory free", at->device->name,
                    text_of_size(available).text);
    return memory_allocate(at, kind, kind == FERRY_MEMORY_PINNED ? other : NULL, size, out);
}

static ferry_status take_source(trial *t)
{
    ferry_memory kind = t->request.key.src_kind;
    trial_source *kept = &t->prober->kept[kind];
    free_kept_sources(t->prober, t->src_endpoint);
    if (kept->memory.view.size != source_size(t))
        return allocate_side(t, t->src_endpoint, kind, t->dst_endpoint, source_size(t),
                             &t->src.memory);
    t->src = *kept;
    *kept = (trial_source){0};
    endpoint_release(t->prober->engine, t->src_endpoint);
    return FERRY_OK;
}

/*
 * Filling a source is much of a trial's time, so it is kept for the next pair. That is only for a
 * caller who has lent the far end too, on a GPU with room to spare.
 */
static void keep_or_free_source(trial *t)
{
    enum { AMPLE_ROOM_FACTOR = 16 };
    trial_source *kept = &t->prober->kept[t->request.key.src_kind];
    endpoint *at = t->src.memory.view.endpoint;
    if (at && t->request.far_end && t->request.key.src_kind != FERRY_MEMORY_PINNED &&
        !kept->memory.view.endpoint && at->backend->free_bytes &&
        free_bytes_of(at) >= AMPLE_ROOM_FACTOR * t->size) {
        endpoint_hold(at);
        *kept = t->src;
    } else {
        memory_free(&t->src.memory);
    }
}

static ferry_status allocate_buffers(trial *t)
{
    prober *p = t->prober;
    const pair_key *key = &t->request.key;
    bool dst_private = key->dst_single_device || (key->apart && !key->src_single_device);
    TRY(endpoint_acquire(p->engine, key->src, key->src_single_device ? PRIVATE_CONTEXT : NULL,
                         &t->src_endpoint));
    if (key->dst == key->src && !key->apart) {
        endpoint_hold(t->src_endpoint);
        t->dst_endpoint = t->src_endpoint;
    } else {
        TRY(endpoint_acquire(p->engine, key->dst, dst_private ? PRIVATE_CONTEXT : NULL,
                             &t->dst_endpoint));
    }
    TRY(take_source(t));
    TRY(allocate_side(t, t->dst_endpoint, key->dst_kind, t->src_endpoint, t->size, &t->dst));
    if (p->host.view.size >= source_size(t))
        return FERRY_OK;
    memory_free(&p->host);
    return memory_allocate(p->engine->host, FERRY_MEMORY_DEFAULT, NULL, source_size(t), &p->host);
}

ferry_status trial_open(prober *p, const proof_request *request, trial *out)
{
    const pair_key *key = &request->key;
    if (key->src->hidden || key->dst->hidden)
        return fail(FERRY_UNSUPPORTED, "this process does not see the other rank's GPU");
    trial t = {.prober = p,
               .request = *request,
               .size = min_size(pattern_size_for(key->src), pattern_size_for(key->dst))};
    ferry_status status = allocate_buffers(&t);
    if (status != FERRY_OK) {
        trial_close(&t);
        return status;
    }
    *out = t;
    return FERRY_OK;
}

void trial_close(trial *t)
{
    if (t->prober->hung) /* a device may still write to the buffers, and a free would wait for it */
        return;
    memory_free(&t->dst);
    keep_or_free_source(t);
    if (t->dst_endpoint)
        endpoint_release(t->prober->engine, t->dst_endpoint);
    if (t->src_endpoint)
        endpoint_release(t->prober->engine, t->src_endpoint);
}

static const allocation *source_of(const trial *t)
{
    return t->imported.base ? &t->imported : &t->src.memory.view;
}

static ferry_status run_copy(trial *t, const copy_desc *desc, plan chosen)
{
    engine *e = t->prober->engine;
    chosen.type = t->type;
    /* Some drivers compile the codec's kernels at their first launch. */
    int64_t limit_ms =
        plan_traits(&chosen)->compresses ? SETUP_LIMIT_MS : e->config.proof_timeout_ms;
    return run_test_copy(e, desc, &chosen, limit_ms, &t->prober->hung);
}

ferry_status trial_copy(trial *t, const plan *chosen, size_t offset, size_t size)
{
    return run_copy(t, &(copy_desc){&t->dst.view, source_of(t), offset, offset, size, NULL},
                    *chosen);
}

static pattern new_pattern(trial *t)
{
    t->prober->seed += source_size(t);
    return (pattern){t->prober->seed, t->type != FERRY_TYPE_BYTES};
}

static pattern_range range_of(const trial *t, const allocation *memory, size_t offset, size_t size)
{
    return (pattern_range){t->prober->engine, memory, offset, size, t->prober->host.view.base};
}

typedef struct proof_round {
    size_t size;
    size_t margin; /* bytes at each end that the copy leaves out; below 8 */
    tuning tuned;
} proof_round;

/* The ranges hold their side's pattern. The destination's matters only where there is a margin. */
static ferry_status copy_and_check(trial *t, const plan *chosen, const pattern_range *dst,
                                   const pattern_range *src, size_t margin,
                                   const pattern patterns[2])
{
    copy_desc desc = {dst->memory,
                      src->memory,
                      dst->offset + margin,
                      src->offset + margin,
                      dst->size - 2 * margin,
                      NULL};
    if (!plan_traits(chosen)->compresses)
        trial_announce_copies(t);
    TRY(run_copy(t, &desc, *chosen));
    announce(t, SETUP_LIMIT_MS);
    return pattern_check(dst, patterns[SIDE_SRC], patterns[SIDE_DST], margin);
}

static ferry_status prove_with_new_bytes(trial *t, const plan *chosen, const pattern_range *dst,
                                         const pattern_range *src, size_t margin)
{
    pattern patterns[2] = {new_pattern(t), new_pattern(t)};
    TRY(pattern_write(src, patterns[SIDE_SRC]));
    TRY(pattern_write(dst, patterns[SIDE_DST]));
    return copy_and_check(t, chosen, dst, src, margin, patterns);
}

static ferry_status fill_source(trial *t)
{
    bool like_weights = t->type != FERRY_TYPE_BYTES;
    if (t->imported.base || (t->src.filled && t->src.contents.like_weights == like_weights))
        return FERRY_OK;
    pattern_range all = range_of(t, &t->src.memory.view, 0, source_size(t));
    t->src.contents = new_pattern(t);
    TRY(pattern_write(&all, t->src.contents));
    t->src.filled = true;
    return FERRY_OK;
}

static ferry_status prove_round(trial *t, protocol_id protocol, const proof_round *r)
{
    plan chosen = {.protocol = protocol, .tuned = r->tuned};
    pattern_range dst = range_of(t, &t->dst.view, 0, r->size);
    pattern_range src = range_of(t, source_of(t), 0, r->size);
    if (r->size <= SMALL_SIZE && !t->imported.base)
        return prove_with_new_bytes(t, &chosen, &dst, &src, r->margin);

    /* When the shifts come round, a destination may still hold what the first ones expected. */
    if (t->src.large_copies == MAX_SHIFTS)
        t->src = (trial_source){.memory = t->src.memory};
    TRY(fill_source(t));
    src.offset = SMALL_SIZE + t->src.large_copies++ * SHIFT;
    pattern whole = t->imported.base ? t->prober->source.contents : t->src.contents;
    pattern patterns[2] = {pattern_from(whole, src.offset), new_pattern(t)};
    /* The exporter's pattern outlives this trial, so an earlier one may have left it here. */
    if (t->imported.base)
        TRY(pattern_write(&dst, patterns[SIDE_DST]));
    return copy_and_check(t, &chosen, &dst, &src, r->margin, patterns);
}

/* The later rounds send new bytes through the same slots, which shows up a stale cache. */
static ferry_status prove(trial *t, protocol_id protocol)
{
    size_t large =
        protocol_table[protocol].single_copy ? t->size : min_size(t->size, RING_PROOF_SIZE);
    const proof_round rounds[] = {
        {SMALL_SIZE, 3, {.chunk = 64 * KIB, .tile = 4 * KIB}},
        {large, 0, plan_tuning(protocol, NULL, large)},
        {SMALL_SIZE, 0, {.chunk = 64 * KIB}},
        {4 * KIB, 1, plan_tuning(protocol, NULL, 4 * KIB)},
    };
    for (size_t i = 0; i < COUNT_OF(rounds); i++)
        TRY(prove_round(t, protocol, &rounds[i]));
    return FERRY_OK;
}

/* The side's bit in `codec_proven`; 0 unless the pair is two plain GPUs of one driver. */
static uint64_t codec_bit(const trial *t, side which)
{
    const pair_key *key = &t->request.key;
    const endpoint *at = which == SIDE_SRC ? t->src_endpoint : t->dst_endpoint;
    bool plain = endpoints_link(t->dst_endpoint, t->src_endpoint) &&
                 !needs_double_pinning(t->dst_endpoint, t->src_endpoint) &&
                 key->dst_kind == FERRY_MEMORY_DEFAULT && key->src_kind == FERRY_MEMORY_DEFAULT;
    return plain && at->life == ENDPOINT_DEFAULT && at->device->kind == FERRY_DEVICE_GPU &&
                   at->device->index < 64
               ? UINT64_C(1) << at->device->index
               : 0;
}

/*
 * The encoder touches only its own GPU and the ring, and so does the decoder. So each pair gets the
 * small rounds, and the large one if either half is new. Ends with the source full of bf16.
 */
static ferry_status prove_codec(trial *t, protocol_id protocol)
{
    static const ferry_type types[] = {FERRY_TYPE_FP32, FERRY_TYPE_FP16, FERRY_TYPE_BF16};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        t->type = types[i];
        TRY(prove_round(t, protocol, &(proof_round){SMALL_SIZE, 4, {.chunk = 64 * KIB}}));
    }
    uint64_t *proven = t->prober->codec_proven;
    if (proven[SIDE_SRC] & codec_bit(t, SIDE_SRC) && proven[SIDE_DST] & codec_bit(t, SIDE_DST))
        return fill_source(t);
    size_t large = min_size(t->size, RING_PROOF_SIZE);
    TRY(prove_round(t, protocol, &(proof_round){large, 0, plan_tuning(protocol, NULL, large)}));
    for (side each = SIDE_SRC; each <= SIDE_DST; each++)
        proven[each] |= codec_bit(t, each);
    return FERRY_OK;
}

/* Most of what is free, or nothing. */
static void allocate_far(endpoint *at, owned_memory *out)
{
    size_t available = free_bytes_of(at);
    if (available == SIZE_MAX)
        available = at->device->memory_bytes / 4; /* OpenCL's least limit for one buffer */
    if (available >= 2 * SMALL_SIZE)
        memory_allocate(at, FERRY_MEMORY_DEFAULT, NULL, available / 4 * 3 / MIB * MIB, out);
}

/* A small BAR or a wrong mapping can spoil only the addresses that a large allocation reaches. */
static ferry_status prove_far_end(trial *t, protocol_id protocol)
{
    owned_memory far[2] = {0};
    allocate_far(t->src_endpoint, &far[SIDE_SRC]);
    allocate_far(t->dst_endpoint, &far[SIDE_DST]);
    ferry_status status = FERRY_OK;
    if (far[SIDE_SRC].view.size > t->size && far[SIDE_DST].view.size > t->size) {
        pattern_range ends[2];
        for (side each = SIDE_SRC; each <= SIDE_DST; each++)
            ends[each] = range_of(t, &far[each].view, far[each].view.size - SMALL_SIZE, SMALL_SIZE);
        plan chosen = {.protocol = protocol, .tuned.chunk = SMALL_SIZE};
        status = prove_with_new_bytes(t, &chosen, &ends[SIDE_DST], &ends[SIDE_SRC], 0);
    }
    for (side each = SIDE_SRC; each <= SIDE_DST && !t->prober->hung; each++)
        memory_free(&far[each]);
    return status;
}

static ferry_verdict verdict_of(ferry_status status)
{
    switch (status) {
    case FERRY_OK:
        return FERRY_VERDICT_OK;
    case FERRY_BROKEN_ROUTE:
        return FERRY_VERDICT_CORRUPT;
    case FERRY_TIMEOUT:
        return FERRY_VERDICT_HANG;
    case FERRY_DRIVER_ERROR:
        return FERRY_VERDICT_CRASH;
    case FERRY_NO_MEMORY: /* says nothing about the route */
        return FERRY_VERDICT_UNTRIED;
    default:
        return FERRY_VERDICT_UNAVAILABLE;
    }
}

static ferry_status import_source(trial *t)
{
    exporter *source = &t->prober->source;
    allocation imported = {.endpoint = t->dst_endpoint};
    TRY(exporter_start(source, t->request.key.src, source_size(t), new_pattern(t)));
    if (t->dst_endpoint->backend->ipc_open(&source->handle, &imported) != FERRY_OK)
        return fail(FERRY_UNSUPPORTED, "a process cannot open another's memory: %s", error_text());
    t->imported = imported;
    return FERRY_OK;
}

static ferry_status open_protocol(trial *t, protocol_id protocol)
{
    const char *obstacle = route_of(protocol)->obstacle(&t->dst.view, &t->src.memory.view);
    if (obstacle)
        return fail(FERRY_UNSUPPORTED, "%s", obstacle);
    ferry_status status = protocol_table[protocol].imports
                              ? import_source(t)
                              : route_open(protocol, &t->dst.view, &t->src.memory.view);
    return status == FERRY_OK || status == FERRY_NO_MEMORY ? status : FERRY_UNSUPPORTED;
}

static ferry_status prove_and_time(trial *t, protocol_id protocol, proof_result *out)
{
    const protocol_traits *traits = &protocol_table[protocol];
    const pair_key *key = &t->request.key;
    t->type = FERRY_TYPE_BYTES;
    TRY(traits->compresses ? prove_codec(t, protocol) : prove(t, protocol));
    if (t->request.far_end && traits->direct && traits->single_copy && !traits->imports &&
        key->dst_kind == FERRY_MEMORY_DEFAULT && key->src_kind == FERRY_MEMORY_DEFAULT)
        TRY(prove_far_end(t, protocol));
    return trial_time(t, protocol, out);
}

void trial_run(trial *t, protocol_id protocol, proof_result *out)
{
    *out = (proof_result){0};
    ferry_status status = open_protocol(t, protocol);
    bool opened = status == FERRY_OK;
    if (opened)
        status = prove_and_time(t, protocol, out);
    out->result = verdict_of(status);
    if (status != FERRY_OK) {
        snprintf(out->detail, sizeof out->detail, "%s",
                 status == FERRY_TIMEOUT ? "a test copy never finished" : error_text());
        out->timings.count = 0;
    }
    announce(t, SETUP_LIMIT_MS);
    if (!opened || t->prober->hung)
        return;
    if (t->imported.base)
        t->dst_endpoint->backend->ipc_close(&t->imported);
    t->imported = (allocation){0};
    /*
     * A helper must not use up a device's few peers with pairs that it has only tried. The
     * application may have come to rely on the access, and loses it only if it is broken.
     */
    if (route_of(protocol)->abandon &&
        (!t->prober->in_application || verdict_is_fault(out->result)))
        route_of(protocol)->abandon(&t->dst.view, &t->src.memory.view);
}
