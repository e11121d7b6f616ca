/*
 * `staged` with the codec: encode, out, in, decode. The host reads each chunk's coded size before
 * it starts the copy engines. A chunk that does not shrink goes as it is, past both kernels'
 * buffers.
 */
#include <string.h>

#include "kernel/codec.h"
#include "kernel/zero_copy.h"
#include "route/route.h"

/* After a chunk that did not shrink, this many are not even tried. */
enum { CHUNKS_TO_SKIP = 7 };
#define SIZES_OFFSET ZERO_COPY_AUX_SIZE
#define MAX_TILE ((size_t)CODEC_TILE_BYTES(CODEC_FP32))

_Static_assert(CODEC_BF16 == FERRY_TYPE_BF16 && CODEC_FP16 == FERRY_TYPE_FP16 &&
                   CODEC_FP32 == FERRY_TYPE_FP32,
               "the kernels take a ferry_type");
_Static_assert(MAX_CHUNK <= CODEC_MAX_CHUNK && CODEC_MAX_OVERHEAD <= SCRATCH_SLACK,
               "a coded chunk fits its scratch buffer");
_Static_assert(SIZES_OFFSET + MAX_SLOTS * sizeof(uint32_t) < RING_CONTROL_SIZE,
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

static ferry_status encode(transfer *t, stage *self, const chunk *piece)
{
    t->coding.tried[piece->slot] = piece->index >= t->coding.next_to_try;
    if (!t->coding.tried[piece->slot])
        return FERRY_OK;
    /* A counter for each slot, since the host runs the kernels of one queue side by side. */
    launch call = {.kernel = KERNEL_ENCODE,
                   .dst = chunk_scratch(self, piece),
                   .src = chunk_source(t, piece),
                   .aux = place_in(&self->pooled->table, piece->slot * sizeof(uint32_t))};
    TRY(launch_codec(t, self, piece, &call));
    if (encodes_on_host(self))
        return FERRY_OK;
    if (!endpoint_can(self->endpoint, CAN_REACH_HOST_MEMORY) || t->rings[0]->pageable)
        return stage_copy(self, coded_size_place(t, piece), call.dst, sizeof(uint32_t));
    /* A copy this small would cost the copy engine a tenth of its time. */
    launch tell = {
        .kernel = KERNEL_ZERO_COPY_WRITE,
        .groups = 1,
        .dst = coded_size_place(t, piece),
        .src = call.dst,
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

static void build(transfer *t)
{
    endpoint *src = t->desc.src->endpoint;
    endpoint *dst = t->desc.dst->endpoint;
    t->wide_ring =
        src != dst && *src->device->uuid && strcmp(src->device->uuid, dst->device->uuid) == 0;
    transfer_add_ring(t, src, dst);
    compressed_add_sending(t);
    compressed_add_receiving(t);
}

const route compressed_route = {.obstacle = obstacle, .open = load_kernels, .build = build};
