/*
 * `staged` with the codec: encode, out, in, decode.
 *
 * Where the host drives the copy anyway, it reads each chunk's coded size before it starts the copy
 * engines, and a chunk that does not shrink goes as it is, past both kernels' buffers.
 *
 * A copy that orders a stream must not wait for that. Its copy engines move a fixed budget, which
 * is what such data codes to, and kernels move any excess through the mapped ring.
 */
#include <string.h>

#include "kernel/codec.h"
#include "kernel/zero_copy.h"
#include "route/route.h"

/* After a chunk that did not shrink, this many are not even tried. */
enum { CHUNKS_TO_SKIP = 7 };
#define SIZES_OFFSET ZERO_COPY_AUX_SIZE
#define TALLIES_OFFSET (SIZES_OFFSET + MAX_SLOTS * sizeof(uint32_t))
enum { MAX_TALLIES = 256 };
#define MAX_TILE ((size_t)CODEC_TILE_BYTES(CODEC_FP32))

_Static_assert(CODEC_BF16 == FERRY_TYPE_BF16 && CODEC_FP16 == FERRY_TYPE_FP16 &&
                   CODEC_FP32 == FERRY_TYPE_FP32,
               "the kernels take a ferry_type");
_Static_assert(MAX_CHUNK <= CODEC_MAX_CHUNK && CODEC_MAX_OVERHEAD <= SCRATCH_SLACK,
               "a coded chunk fits its scratch buffer");
_Static_assert(TALLIES_OFFSET + MAX_TALLIES * sizeof(uint64_t) < RING_CONTROL_SIZE,
               "a ring holds the coded sizes");

static const char *obstacle(const allocation *dst, const allocation *src)
{
    if (src->kernels_may_not_read || dst->kernels_may_not_write)
        return "a buffer's flags keep the codec's kernels out";
    return NULL;
}

static ferry_status load_kernels(const allocation *dst, const allocation *src)
{
    if (endpoint_can(src->endpoint, CAN_REACH_HOST_MEMORY))
        TRY(src->endpoint->backend->module_load(src->endpoint, MODULE_ZERO_COPY));
    TRY(src->endpoint->backend->module_load(src->endpoint, MODULE_CODEC));
    return dst->endpoint->backend->module_load(dst->endpoint, MODULE_CODEC);
}

static place coded_size_place(const transfer *t, const chunk *piece)
{
    return (place){NULL, t->rings[0]->control, SIZES_OFFSET + piece->slot * sizeof(uint32_t)};
}

static ferry_status launch_codec(transfer *t, stage *self, const chunk *piece, launch *call)
{
    call->groups = (uint32_t)divide_up(piece->size, CODEC_TILE_BYTES((size_t)t->chosen.type));
    call->args.size = piece->size;
    call->args.word[CODEC_TYPE] = t->chosen.type;
    return self->endpoint->backend->launch(self->pooled->queue, call);
}

static ferry_status clear_counters(transfer *t, stage *self)
{
    static const uint32_t zeros[MAX_SLOTS];
    return pooled_queue_upload_table(t->engine, self->pooled, ZEROED_TABLE, zeros, sizeof zeros);
}

static bool encodes_on_host(const stage *encoder)
{
    return endpoint_can(encoder->endpoint, CAN_BE_DEREFERENCED);
}

static ferry_status launch_encoder(transfer *t, stage *self, const chunk *piece)
{
    /* A counter for each slot, since the host runs the kernels of one queue side by side. */
    launch call = {.kernel = KERNEL_ENCODE,
                   .dst = chunk_scratch(self, piece),
                   .src = chunk_source(t, piece),
                   .aux = place_in(&self->pooled->table, piece->slot * sizeof(uint32_t))};
    return launch_codec(t, self, piece, &call);
}

static ferry_status encode(transfer *t, stage *self, const chunk *piece)
{
    t->coding.tried[piece->slot] = piece->index >= t->coding.next_to_try;
    if (!t->coding.tried[piece->slot])
        return FERRY_OK;
    TRY(launch_encoder(t, self, piece));
    if (encodes_on_host(self))
        return FERRY_OK;
    if (!endpoint_can(self->endpoint, CAN_REACH_HOST_MEMORY) || t->rings[0]->pageable)
        return stage_copy(self, coded_size_place(t, piece), chunk_scratch(self, piece),
                          sizeof(uint32_t));
    /* A copy this small would cost the copy engine a tenth of its time. */
    launch tell = {
        .kernel = KERNEL_ZERO_COPY_WRITE,
        .groups = 1,
        .dst = coded_size_place(t, piece),
        .src = chunk_scratch(self, piece),
        .args = {.size = sizeof(uint32_t), .word[ZERO_COPY_TILE_SIZE] = sizeof(uint32_t)}};
    return self->endpoint->backend->launch(self->pooled->queue, &tell);
}

static ferry_status send(transfer *t, stage *self, const chunk *piece)
{
    place coded = chunk_scratch(self - 1, piece);
    uint32_t size = 0;
    if (t->coding.tried[piece->slot]) {
        memcpy(&size, place_pointer(encodes_on_host(self - 1) ? coded : coded_size_place(t, piece)),
               sizeof size);
        if (size == 0)
            return fail(FERRY_DRIVER_ERROR, "the encoder wrote nothing");
        if (size > piece->size - piece->size / 64) {
            size = 0;
            t->coding.next_to_try = self[-1].started + CHUNKS_TO_SKIP;
        }
    }
    t->coding.sizes[piece->slot] = size;
    if (!size)
        return stage_copy(self, chunk_slot(t, 0, piece), chunk_source(t, piece), piece->size);
    t->saved_bytes += piece->size - size;
    return stage_copy(self, chunk_slot(t, 0, piece), coded, size);
}

static ferry_status receive(transfer *t, stage *self, const chunk *piece)
{
    size_t size = t->coding.sizes[piece->slot];
    if (!size)
        return stage_copy(self, chunk_destination(t, piece), chunk_slot(t, 0, piece), piece->size);
    return stage_copy(self, chunk_scratch(self + 1, piece), chunk_slot(t, 0, piece), size);
}

static ferry_status decode(transfer *t, stage *self, const chunk *piece)
{
    launch call = {.kernel = KERNEL_DECODE,
                   .dst = chunk_destination(t, piece),
                   .src = chunk_scratch(self, piece),
                   .args.word[CODEC_WIRE_SIZE] = t->coding.sizes[piece->slot]};
    return t->coding.sizes[piece->slot] ? launch_codec(t, self, piece, &call) : FERRY_OK;
}

void compressed_add_sending(transfer *t)
{
    endpoint *src = t->desc.src->endpoint;
    t->chosen.tuned.chunk = round_up(min_size(t->chosen.tuned.chunk, MAX_CHUNK), MAX_TILE);
    t->chunk_unit = MAX_TILE;
    stage *encoder = transfer_add_stage(t, src, QUEUE_ENCODE, encode);
    encoder->uses_scratch = true;
    encoder->set_up = clear_counters;
    t->last_reader = transfer_add_stage(t, src, QUEUE_OUT, send);
    t->last_reader->needs_result = true;
}

void compressed_add_receiving(transfer *t)
{
    endpoint *dst = t->desc.dst->endpoint;
    t->first_writer = transfer_add_stage(t, dst, QUEUE_IN, receive);
    transfer_add_stage(t, dst, QUEUE_DECODE, decode)->uses_scratch = true;
}

/* A little above what trained weights code to. */
static size_t budget_of(const transfer *t, const chunk *piece)
{
    double share = 0.695 * (1 + plan_extra_coded_bytes(t->chosen.type));
    return round_up((size_t)((double)piece->size * share), SLOT_ALIGNMENT);
}

static ferry_status move_excess(transfer *t, stage *self, const chunk *piece, place dst, place src,
                                size_t tally)
{
    enum { GROUPS_FOR_EXCESS = 32 };
    launch call = {.kernel = KERNEL_MOVE_EXCESS,
                   .groups = GROUPS_FOR_EXCESS,
                   .dst = dst,
                   .src = src,
                   .aux = chunk_scratch(self, piece),
                   .args = {.size = piece->size + CODEC_MAX_OVERHEAD,
                            .word = {[CODEC_BUDGET] = budget_of(t, piece), [CODEC_TALLY] = tally}}};
    return self->endpoint->backend->launch(self->pooled->queue, &call);
}

/* The ring's control area has room for the sizes of the latest chunks. */
static size_t tally_offset(const transfer *t, size_t index)
{
    return t->rings[0]->size + TALLIES_OFFSET + index % MAX_TALLIES * sizeof(uint64_t);
}

static ferry_status encode_and_push_excess(transfer *t, stage *self, const chunk *piece)
{
    TRY(launch_encoder(t, self, piece));
    return move_excess(t, self, piece, chunk_slot(t, 0, piece), chunk_scratch(self, piece),
                       tally_offset(t, piece->index));
}

static ferry_status send_budget(transfer *t, stage *self, const chunk *piece)
{
    return stage_copy(self, chunk_slot(t, 0, piece), chunk_scratch(self - 1, piece),
                      budget_of(t, piece));
}

static ferry_status receive_budget(transfer *t, stage *self, const chunk *piece)
{
    return stage_copy(self, chunk_scratch(self + 1, piece), chunk_slot(t, 0, piece),
                      budget_of(t, piece));
}

static ferry_status pull_excess_and_decode(transfer *t, stage *self, const chunk *piece)
{
    TRY(move_excess(t, self, piece, chunk_scratch(self, piece), chunk_slot(t, 0, piece), 0));
    t->coding.sizes[piece->slot] = (uint32_t)(piece->size + CODEC_MAX_OVERHEAD);
    return decode(t, self, piece);
}

/* Of a very long copy only the latest chunks are known, and stand for all. */
static void count_saved_bytes(transfer *t)
{
    size_t known = min_size(t->chunk_count, MAX_TALLIES);
    size_t payload = t->desc.size - (t->chunk_count - known) * t->chunk_size;
    size_t crossed = 0;
    for (size_t index = t->chunk_count - known; index < t->chunk_count; index++)
        crossed += *(const uint64_t *)(t->rings[0]->data + tally_offset(t, index));
    t->saved_bytes = (size_t)((double)t->desc.size *
                              (double)(payload - min_size(crossed, payload)) / (double)payload);
}

static bool can_do_without_host(const transfer *t)
{
    const endpoint *src = t->desc.src->endpoint;
    const endpoint *dst = t->desc.dst->endpoint;
    return endpoints_link(src, dst) && endpoint_can(src, CAN_REACH_HOST_MEMORY) &&
           endpoint_can(dst, CAN_REACH_HOST_MEMORY);
}

static void build(transfer *t)
{
    endpoint *src = t->desc.src->endpoint;
    endpoint *dst = t->desc.dst->endpoint;
    t->wide_ring =
        src != dst && *src->device->uuid && strcmp(src->device->uuid, dst->device->uuid) == 0;
    transfer_add_ring(t, src, dst);
    stage *stages = &t->stages[t->stage_count];
    compressed_add_sending(t);
    compressed_add_receiving(t);
    if (!t->chosen.orders_streams || !can_do_without_host(t) || t->attempts > 0)
        return;
    stages[0].start = encode_and_push_excess;
    stages[1].start = send_budget;
    stages[1].needs_result = false;
    stages[2].start = receive_budget;
    stages[3].start = pull_excess_and_decode;
    t->needs_pinning = true;
    t->slot_slack = CODEC_MAX_OVERHEAD;
    t->before_end = count_saved_bytes;
    /* With their slack, as many slots as before must fit a ring. */
    if (t->chosen.tuned.chunk >= MIB && t->chosen.tuned.chunk < t->desc.size)
        t->chosen.tuned.chunk -= MAX_TILE;
}

const route compressed_route = {.obstacle = obstacle, .open = load_kernels, .build = build};
