/* Proving a direct path between two ranks: the receiver asks for a test pattern, and checks it. */
#include <stdio.h>
#include <stdlib.h>

#include "comm/internal.h"
#include "route/route.h"

#define PATTERN_SIZE (8 * MIB)
#define PATTERN_WORDS (PATTERN_SIZE / sizeof(uint64_t))

/* The operation's tag seeds the pattern. */
typedef struct pattern_run {
    operation op;
    step step;
    communicator *comm;
    const allocation *memory;
    path_proof *result; /* on the receiver */
} pattern_run;

static uint64_t pattern_word(uint64_t seed, size_t index)
{
    return (seed + index) * UINT64_C(0x9E3779B97F4A7C15);
}

static ferry_status copy_with_host(communicator *c, const allocation *memory, uint64_t *words,
                                   bool to_host)
{
    allocation host = {.endpoint = c->engine->host, .size = PATTERN_SIZE};
    host.base = words;
    copy_desc desc = {
        .dst = to_host ? &host : memory, .src = to_host ? memory : &host, .size = PATTERN_SIZE};
    transfer copy;
    transfer_init(&copy, c->engine, &desc,
                  &(plan){.protocol = PROTOCOL_LOCAL, .tuned.chunk = PATTERN_SIZE});
    route_build(&copy);
    ferry_status status = transfer_wait(&copy, NO_DEADLINE);
    transfer_destroy(&copy);
    return status;
}

static ferry_status fill(communicator *c, const allocation *memory, uint64_t seed)
{
    uint64_t *words = malloc(PATTERN_SIZE);
    if (!words)
        return fail(FERRY_NO_MEMORY, "no memory for a test pattern");
    for (size_t i = 0; i < PATTERN_WORDS; i++)
        words[i] = pattern_word(seed, i);
    ferry_status status = copy_with_host(c, memory, words, false);
    free(words);
    return status;
}

static ferry_status check(communicator *c, const allocation *memory, uint64_t seed)
{
    uint64_t *words = malloc(PATTERN_SIZE);
    if (!words)
        return fail(FERRY_NO_MEMORY, "no memory for a test pattern");
    ferry_status status = copy_with_host(c, memory, words, true);
    for (size_t i = 0; i < PATTERN_WORDS && status == FERRY_OK; i++) {
        if (words[i] != pattern_word(seed, i))
            status = fail(FERRY_BROKEN_ROUTE, "a test pattern arrived wrong, from byte %zu on",
                          i * sizeof *words);
    }
    free(words);
    return status;
}

static void conclude(peer *from, path_proof *result, ferry_status status)
{
    result->verdict = status == FERRY_OK             ? FERRY_VERDICT_OK
                      : status == FERRY_BROKEN_ROUTE ? FERRY_VERDICT_CORRUPT
                                                     : FERRY_VERDICT_UNAVAILABLE;
    snprintf(result->detail, sizeof result->detail, "%s", status == FERRY_OK ? "" : error_text());
    from->info.verdict = result->verdict;
}

static void on_drained(operation *op)
{
    pattern_run *run = (pattern_run *)op;
    communicator *c = run->comm;
    if (run->result)
        conclude(&c->peers[run->step.peer], run->result,
                 op->status == FERRY_OK ? check(c, run->memory, (uint64_t)op->tag)
                                        : fail(op->status, "%s", op->message));
    if (run->memory)
        buffer_release(buffer_of(run->memory));
    free(run);
}

static ferry_status fill_new_buffer(pattern_run *run, endpoint *at, uint64_t seed)
{
    ferry_buffer *buffer;
    TRY(buffer_allocate_on(run->comm->header.context, at, PATTERN_SIZE, &buffer));
    run->memory = &buffer->memory.view;
    TRY(fill(run->comm, run->memory, seed));
    *(run->step.sends ? &run->step.desc.src : &run->step.desc.dst) = run->memory;
    run->step.desc.size = PATTERN_SIZE;
    return FERRY_OK;
}

/*
 * A run starts as an empty message. A sender that cannot make the pattern sends that, and the
 * receiver refuses it.
 */
static pattern_run *create_run(communicator *c, const peer *other, bool sends, int64_t tag)
{
    pattern_run *run = calloc(1, sizeof *run);
    if (!run)
        return NULL;
    run->comm = c;
    run->step =
        (step){.sends = sends, .peer = other->rank, .desc = {.dst = &c->remote, .src = &c->remote}};
    run->op.steps = &run->step;
    run->op.step_count = 1;
    run->op.channel = CHANNEL_PROOF;
    run->op.tag = tag;
    run->op.compression = FERRY_COMPRESS_OFF;
    run->op.on_drained = on_drained;
    return run;
}

static void ask_for_pattern(message *m, path_proof *result)
{
    communicator *c = m->comm;
    int64_t tag = (int64_t)(comm_random(c) >> 1);
    pattern_run *run = create_run(c, m->peer, false, tag);
    ferry_status status =
        run ? fill_new_buffer(run, own_memory(m)->endpoint, (uint64_t)tag + PATTERN_WORDS)
            : fail(FERRY_NO_MEMORY, "no memory for a test pattern");
    if (status != FERRY_OK) {
        conclude(m->peer, result, status);
        if (run)
            on_drained(&run->op);
        return;
    }
    run->result = result;
    comm_queue(c, &run->op);
    control_send(
        c, m->peer,
        &(packet){.kind = PACKET_PROVE, .id = (uint64_t)tag, .prove.device = m->rts.device});
}

ferry_status proof_require(message *m)
{
    const device *ours = own_memory(m)->endpoint->device;
    path_proof *known = m->peer->proofs;
    while (known && (known->their_device != m->rts.device || known->ours != ours))
        known = known->next;
    if (!known) {
        known = malloc(sizeof *known);
        if (!known)
            return fail(FERRY_NO_MEMORY, "no memory for a proof");
        *known = (path_proof){.their_device = m->rts.device, .ours = ours, .next = m->peer->proofs};
        m->peer->proofs = known;
        ask_for_pattern(m, known);
    }
    if (known->verdict == FERRY_VERDICT_UNTRIED)
        return fail(FERRY_TIMEOUT, "its test pattern is still on the way");
    return known->verdict == FERRY_VERDICT_OK ? FERRY_OK
                                              : fail(FERRY_UNSUPPORTED, "%s", known->detail);
}

static ferry_status fill_on_device(pattern_run *run, uint32_t number, uint64_t seed)
{
    engine *e = run->comm->engine;
    const device *devices;
    size_t count;
    endpoint *at;
    if (!backend_of((ferry_api)(number >> 16)))
        return FERRY_INVALID;
    TRY(engine_devices(e, (ferry_api)(number >> 16), &devices, &count));
    if ((number & 0xFFFF) >= count)
        return FERRY_INVALID;
    TRY(endpoint_acquire(e, &devices[number & 0xFFFF], NULL, &at));
    ferry_status status = fill_new_buffer(run, at, seed);
    endpoint_release(e, at);
    return status;
}

void proof_on_packet(communicator *c, peer *from, const packet *received)
{
    pattern_run *run =
        c->closing || comm_failed(c) ? NULL : create_run(c, from, true, (int64_t)received->id);
    if (!run)
        return;
    fill_on_device(run, received->prove.device, received->id);
    comm_queue(c, &run->op);
}
