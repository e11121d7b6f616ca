#include "probe/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "route/route.h"

/* Peer writes have been seen to fail only beyond the first tens of MiB. */
#define GPU_TRIAL_SIZE (128 * MIB)
#define CPU_TRIAL_SIZE (8 * MIB)
/* Enough to go round the largest ring. */
#define RING_PROOF_SIZE (40 * MIB)

static void announce(const trial *t, int64_t limit_ms)
{
    if (t->on_step)
        t->on_step(limit_ms);
}

void trial_announce_copies(const trial *t)
{
    announce(t, t->engine->config.proof_timeout_ms);
}

static size_t trial_size(const device *on)
{
    if (on->kind == FERRY_DEVICE_CPU && on->backend != &host_backend)
        return CPU_TRIAL_SIZE;
    return min_size(GPU_TRIAL_SIZE, max_size(on->memory_bytes / 8 / MIB, 1) * MIB);
}

static ferry_status check_room(endpoint *at, size_t size)
{
    size_t available;
    if (!at->backend->free_bytes)
        return FERRY_OK;
    TRY(at->backend->free_bytes(at, &available));
    if (available < 4 * size)
        return fail(FERRY_NO_MEMORY, "%s has only %s of memory free", at->device->name,
                    text_of_size(available).text);
    return FERRY_OK;
}

static ferry_status allocate_side(trial *t, endpoint *at, ferry_memory kind, endpoint *other,
                                  owned_memory *out)
{
    return memory_allocate(at, kind, kind == FERRY_MEMORY_PINNED ? other : NULL, t->size, out);
}

static ferry_status allocate_buffers(trial *t, const pair_key *key, bool spare_memory)
{
    TRY(endpoint_acquire(t->engine, key->src, NULL, &t->src_endpoint));
    TRY(endpoint_acquire(t->engine, key->dst, key->apart ? PRIVATE_CONTEXT : NULL,
                         &t->dst_endpoint));
    if (spare_memory) {
        TRY(check_room(t->src_endpoint, t->size));
        TRY(check_room(t->dst_endpoint, t->size));
    }
    TRY(allocate_side(t, t->src_endpoint, key->src_kind, t->dst_endpoint, &t->src));
    TRY(allocate_side(t, t->dst_endpoint, key->dst_kind, t->src_endpoint, &t->dst));
    TRY(memory_allocate(t->engine->host, FERRY_MEMORY_DEFAULT, NULL, t->size, &t->host));
    return FERRY_OK;
}

ferry_status trial_open(engine *e, const pair_key *key, bool spare_memory, trial *out)
{
    trial t = {.engine = e,
               .size = min_size(trial_size(key->src), trial_size(key->dst)),
               .seed = (uint64_t)clock_ns()};
    ferry_status status = allocate_buffers(&t, key, spare_memory);
    if (status != FERRY_OK) {
        trial_close(&t);
        return status;
    }
    *out = t;
    return FERRY_OK;
}

void trial_close(trial *t)
{
    if (t->hung) /* a device may still write to the buffers, and freeing them would wait for it */
        return;
    memory_free(&t->host);
    memory_free(&t->dst);
    memory_free(&t->src);
    if (t->dst_endpoint)
        endpoint_release(t->engine, t->dst_endpoint);
    if (t->src_endpoint)
        endpoint_release(t->engine, t->src_endpoint);
}

static ferry_status run_copy(trial *t, const copy_desc *desc, const plan *chosen, int64_t limit_ms)
{
    transfer copy;
    transfer_init(&copy, t->engine, desc, chosen);
    copy.chosen.type = t->type;
    route_build(&copy);
    ferry_status status = transfer_wait(&copy, clock_deadline(limit_ms));
    t->hung = copy.state != TRANSFER_DRAINED;
    return status;
}

ferry_status trial_copy(trial *t, const plan *chosen, size_t dst_offset, size_t src_offset,
                        size_t size)
{
    return run_copy(
        t, &(copy_desc){&t->dst.view, &t->src.view, dst_offset, src_offset, size, NULL}, chosen,
        plan_traits(chosen)->compresses ? SETUP_LIMIT_MS : t->engine->config.proof_timeout_ms);
}

/* The driver's own copy to or from plain host memory, which shares nothing with a tried route. */
static ferry_status reference_copy(trial *t, const owned_memory *dst, const owned_memory *src,
                                   size_t size)
{
    plan direct = plan_single_copy(size);
    return run_copy(t, &(copy_desc){&dst->view, &src->view, 0, 0, size, NULL}, &direct,
                    SETUP_LIMIT_MS);
}

/* No word repeats within a pattern, and each seed changes every word. */
static uint64_t pattern_word(const trial *t, uint64_t seed, size_t index)
{
    const uint64_t halves = UINT64_C(0x0001000100010001);
    uint64_t word = (seed + index) * UINT64_C(0x9E3779B97F4A7C15);
    if (t->type == FERRY_TYPE_BYTES || index % 256 == 0)
        return word;
    /* For the codec: six exponents, which code to as many bits as those of trained weights. */
    uint64_t dice = word >> 7;
    uint64_t exponents = (dice & halves) + (dice >> 1 & halves) + (dice >> 2 & halves) +
                         (dice >> 3 & halves) + (dice >> 4 & halves);
    return (word & halves * 0x807F) | (halves * 120 + exponents) << 7;
}

static ferry_status fill(trial *t, const owned_memory *memory, size_t size, uint64_t seed)
{
    uint64_t *words = t->host.view.base;
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = pattern_word(t, seed, i);
    return reference_copy(t, memory, &t->host, size);
}

typedef struct proof_round {
    size_t span;   /* bytes filled and checked; a multiple of 8 */
    size_t margin; /* bytes at each end of the span that the copy leaves out; below 8 */
    tuning tuned;
} proof_round;

/* What the word should hold: the source's bytes within the copy, and the old ones outside it. */
static uint64_t expected_word(const proof_round *r, size_t index, uint64_t copied, uint64_t old)
{
    if (index == 0)
        memcpy(&copied, &old, r->margin);
    if (index == r->span / sizeof old - 1)
        memcpy((char *)(&copied + 1) - r->margin, (char *)(&old + 1) - r->margin, r->margin);
    return copied;
}

static ferry_status compare(const trial *t, const proof_round *r, uint64_t src_seed,
                            uint64_t dst_seed)
{
    const uint64_t *words = t->host.view.base;
    size_t count = r->span / sizeof *words;
    size_t wrong = 0;
    size_t unwritten = 0;
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t expected = pattern_word(t, src_seed, i);
        if (i == 0 || i == count - 1)
            expected = expected_word(r, i, expected, pattern_word(t, dst_seed, i));
        if (words[i] == expected)
            continue;
        if (wrong++ == 0)
            first = i * sizeof *words;
        unwritten += words[i] == pattern_word(t, dst_seed, i);
    }
    if (wrong == 0)
        return FERRY_OK;
    return fail(FERRY_BROKEN_ROUTE, "%s of a %s test copy %s, from offset %s on",
                text_of_size(wrong * sizeof *words).text, text_of_size(r->span).text,
                unwritten == wrong ? "never arrived" : "arrived wrong", text_of_size(first).text);
}

static ferry_status prove_round(trial *t, protocol_id protocol, const proof_round *r)
{
    uint64_t src_seed = t->seed += t->size;
    uint64_t dst_seed = t->seed += t->size;
    TRY(fill(t, &t->src, r->span, src_seed));
    TRY(fill(t, &t->dst, r->span, dst_seed));
    plan chosen = {.protocol = protocol, .tuned = r->tuned};
    if (!protocol_table[protocol]
             .compresses) /* some drivers compile a kernel at its first launch */
        trial_announce_copies(t);
    TRY(trial_copy(t, &chosen, r->margin, r->margin, r->span - 2 * r->margin));
    announce(t, SETUP_LIMIT_MS);
    TRY(reference_copy(t, &t->host, &t->dst, r->span));
    return compare(t, r, src_seed, dst_seed);
}

/* The later rounds send new bytes through the same slots, which shows up a stale cache. */
static ferry_status prove(trial *t, protocol_id protocol)
{
    size_t large =
        protocol_table[protocol].single_copy ? t->size : min_size(t->size, RING_PROOF_SIZE);
    const proof_round rounds[] = {
        {large, 0, plan_tuning(protocol, NULL, large)},
        {MIB, 3, {.chunk = 64 * KIB, .tile = 4 * KIB}},
        {MIB, 0, {.chunk = 64 * KIB}},
        {4 * KIB, 1, plan_tuning(protocol, NULL, 4 * KIB)},
    };
    for (size_t i = 0; i < COUNT_OF(rounds); i++)
        TRY(prove_round(t, protocol, &rounds[i]));
    return FERRY_OK;
}

/* Ends with the source full of bf16, for the timings. */
static ferry_status prove_codec(trial *t)
{
    static const ferry_type types[] = {FERRY_TYPE_FP32, FERRY_TYPE_FP16, FERRY_TYPE_BF16};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        t->type = types[i];
        TRY(prove_round(t, PROTOCOL_COMPRESSED, &(proof_round){MIB, 4, {.chunk = 64 * KIB}}));
    }
    return prove_round(t, PROTOCOL_COMPRESSED,
                       &(proof_round){t->size, 0, plan_tuning(PROTOCOL_COMPRESSED, NULL, t->size)});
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

void trial_run(trial *t, protocol_id protocol, proof_result *out)
{
    const allocation *dst = &t->dst.view;
    const allocation *src = &t->src.view;
    const route *tried = route_of(protocol);
    const char *obstacle = tried->obstacle(dst, src);
    *out = (proof_result){.result = FERRY_VERDICT_UNAVAILABLE};
    if (obstacle || route_open(protocol, dst, src) != FERRY_OK) {
        snprintf(out->detail, sizeof out->detail, "%s", obstacle ? obstacle : error_text());
        return;
    }

    t->type = FERRY_TYPE_BYTES;
    ferry_status status = protocol_table[protocol].compresses ? prove_codec(t) : prove(t, protocol);
    if (status == FERRY_OK)
        status = trial_time(t, protocol, &out->timings);
    out->result = verdict_of(status);
    if (status != FERRY_OK) {
        snprintf(out->detail, sizeof out->detail, "%s",
                 status == FERRY_TIMEOUT ? "a test copy never finished" : error_text());
        out->timings.count = 0;
    }
    announce(t, SETUP_LIMIT_MS);
    /* Also after success: a pair that is only tried must not use up one of a device's few peers. */
    if (tried->abandon && !t->hung)
        tried->abandon(dst, src);
}
