/*
 * Proving GPUDirect RDMA between two ranks: the receiver asks for the test pattern, and checks it.
 * No helper can do that, since it takes the ranks' own connection.
 */
#include <stdio.h>
#include <stdlib.h>

#include "comm/internal.h"
#include "probe/pattern.h"

/* The message leaves this much out at each end, as the unaligned rounds of other proofs do. */
enum { MARGIN = 3 };
#define MAX_PATTERN_SIZE (128 * MIB)

/* The step's tag seeds the pattern. */
typedef struct pattern_run {
    operation op;
    step step;
    communicator *comm;
    ferry_buffer *buffer;
    path_proof *result; /* on the receiver */
} pattern_run;

/* What the sender's buffer holds, or what the receiver's holds before the message. */
static pattern pattern_of(const pattern_run *run, side which)
{
    return (pattern){.seed = (uint64_t)run->step.tag + (which == SIDE_DST ? MAX_PATTERN_SIZE : 0)};
}

static ferry_status use_pattern(pattern_run *run, bool checks)
{
    const allocation *memory = &run->buffer->memory.view;
    pattern_range all = {run->comm->engine, memory, 0, memory->size, malloc(memory->size)};
    if (!all.words)
        return fail(FERRY_NO_MEMORY, "no memory for a test pattern");
    ferry_status status =
        checks ? pattern_check(&all, pattern_of(run, SIDE_SRC), pattern_of(run, SIDE_DST), MARGIN)
               : pattern_write(&all,
                               pattern_of(run, run->step.kind == STEP_SEND ? SIDE_SRC : SIDE_DST));
    free(all.words);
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
    if (run->result)
        conclude(&run->comm->peers[run->step.peer], run->result,
                 op->status == FERRY_OK ? use_pattern(run, true)
                                        : fail(op->status, "%s", op->message));
    buffer_release(run->buffer);
    free(run);
}

static ferry_status fill_new_buffer(pattern_run *run, endpoint *at, size_t size)
{
    copy_desc *desc = &run->step.desc;
    TRY(buffer_allocate_on(run->comm->header.context, at, size, &run->buffer));
    TRY(use_pattern(run, false));
    *(run->step.kind == STEP_SEND ? &desc->src : &desc->dst) = &run->buffer->memory.view;
    desc->src_offset = desc->dst_offset = MARGIN;
    desc->size = size - 2 * (size_t)MARGIN;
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
    run->step = (step){.kind = sends ? STEP_SEND : STEP_RECEIVE,
                       .tag = tag,
                       .peer = other->rank,
                       .desc = {.dst = &c->remote, .src = &c->remote}};
    run->op.steps = &run->step;
    run->op.step_count = 1;
    run->op.channel = CHANNEL_PROOF;
    run->op.compression = FERRY_COMPRESS_OFF;
    run->op.on_drained = on_drained;
    return run;
}

static void ask_for_pattern(message *m, path_proof *result)
{
    communicator *c = m->comm;
    int64_t tag = (int64_t)(comm_random(c) >> 1);
    size_t size = pattern_size_for(own_memory(m)->endpoint->device);
    pattern_run *run = create_run(c, m->peer, false, tag);
    ferry_status status = run ? fill_new_buffer(run, own_memory(m)->endpoint, size)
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
        &(packet){.kind = PACKET_PROVE, .id = (uint64_t)tag, .prove = {m->rts.device, size}});
}

static path_proof *find_proof(const message *m)
{
    path_proof *known = m->peer->proofs;
    while (known &&
           (known->their_device != m->rts.device || known->ours != own_memory(m)->endpoint->device))
        known = known->next;
    return known;
}

void proof_retire(message *m, const char *detail)
{
    conclude(m->peer, find_proof(m), fail(FERRY_BROKEN_ROUTE, "%s", detail));
}

ferry_status proof_require(message *m)
{
    const device *ours = own_memory(m)->endpoint->device;
    path_proof *known = find_proof(m);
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

static ferry_status fill_on_device(pattern_run *run, uint32_t number, size_t size)
{
    engine *e = run->comm->engine;
    const device *devices;
    size_t count;
    endpoint *at;
    if (size == 0 || size % MIB != 0 || size > MAX_PATTERN_SIZE ||
        !backend_of((ferry_api)(number >> 16)))
        return FERRY_INVALID;
    TRY(engine_devices(e, (ferry_api)(number >> 16), &devices, &count));
    if ((number & 0xFFFF) >= count)
        return FERRY_INVALID;
    TRY(endpoint_acquire(e, &devices[number & 0xFFFF], NULL, &at));
    ferry_status status = fill_new_buffer(run, at, size);
    endpoint_release(e, at);
    return status;
}

void proof_on_packet(communicator *c, peer *from, const packet *received)
{
    pattern_run *run =
        c->closing || comm_failed(c) ? NULL : create_run(c, from, true, (int64_t)received->id);
    if (!run)
        return;
    fill_on_device(run, received->prove.device, received->prove.size);
    comm_queue(c, &run->op);
}
