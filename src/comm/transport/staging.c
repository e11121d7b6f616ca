/* The two halves of a staged transfer, which shm and net join in their own ways. */
#include "comm/internal.h"
#include "route/packing.h"
#include "route/route.h"

static bool is_compressed(const message *m)
{
    return m->cts.flags & CTS_COMPRESSED;
}

static ferry_status begin(message *m, size_t chunk_size)
{
    plan chosen = {.protocol = is_compressed(m) ? PROTOCOL_COMPRESSED : PROTOCOL_STAGED,
                   .type = m->op->type,
                   .tuned.chunk = chunk_size};
    TRY(packing_open(&m->step->desc, &chosen));
    message_begin_transfer(m, &m->step->desc, &chosen);
    return FERRY_OK;
}

ferry_status staging_begin_sending(message *m, bool through_ring, bool shared)
{
    size_t size = m->step->desc.size;
    TRY(begin(m, min_size(plan_tuning(PROTOCOL_STAGED, NULL, size).chunk, m->cts.max_chunk)));
    transfer *t = &m->transfer;
    if (!through_ring)
        return FERRY_OK;
    packing_add_gather(t);
    transfer_add_ring(t, t->desc.src->endpoint, NULL);
    t->ring_needs[0].use = shared ? RING_SHARED : RING_OUTBOUND;
    if (is_compressed(m))
        compressed_add_sending(t);
    else
        packing_enable(transfer_add_stage(t, t->desc.src->endpoint, QUEUE_OUT, copy_to_ring));
    return FERRY_OK;
}

ferry_status staging_send_start(transfer *t, stage *self)
{
    (void)self;
    packet sent = {.kind = PACKET_START,
                   .start = {.chunk_size = t->chunk_size, .slot_count = t->slot_count}};
    if (t->rings[0] && t->rings[0]->shared.data) {
        sent.start.ring_serial = t->rings[0]->serial;
        sent.start.ring_size = t->rings[0]->size;
        sent.start.ring_id = t->rings[0]->shared.id;
    }
    message_send_packet(t->owner, &sent);
    return FERRY_OK;
}

size_t staging_wire_size(const transfer *t, const chunk *piece)
{
    return t->coding.sizes[piece->slot] ? t->coding.sizes[piece->slot] : piece->size;
}

ferry_status staging_count_credits(transfer *t, stage *self, size_t *finished)
{
    const message *m = t->owner;
    *finished = t->status == FERRY_OK ? m->credited : self->started;
    return FERRY_OK;
}

ferry_status staging_check_chunking(const message *m, const chunking *chunks, size_t ring_size)
{
    size_t size = m->step->desc.size;
    if (chunks->chunk_size == 0 || chunks->chunk_size > min_size(size, m->cts.max_chunk) ||
        (chunks->chunk_size < size && chunks->chunk_size % SLOT_ALIGNMENT != 0) ||
        chunks->slot_count == 0 || chunks->slot_count > MAX_SLOTS ||
        chunks->slot_count * round_up(chunks->chunk_size, SLOT_ALIGNMENT) > ring_size)
        return fail(FERRY_RANK_FAILED, "it cuts a message into chunks that are out of range");
    return FERRY_OK;
}

ferry_status staging_note_arrival(transfer *t, size_t index, size_t wire_size)
{
    message *m = t->owner;
    size_t size = min_size(t->chunk_size, t->desc.size - index * t->chunk_size);
    if (wire_size == 0 || wire_size > size || (wire_size < size && !is_compressed(m))) {
        comm_fail(m->comm, m->peer->rank, "sent a chunk of %zu bytes in place of %zu", wire_size,
                  size);
        return fail(FERRY_RANK_FAILED, "%s", m->comm->failure);
    }
    t->coding.sizes[index % t->slot_count] = wire_size < size ? (uint32_t)wire_size : 0;
    t->saved_bytes += size - wire_size;
    return FERRY_OK;
}

void staging_add_destination(message *m)
{
    packing_add_scatter(&m->transfer);
    m->transfer.check = m->cts.check;
    if (m->cts.check.kind != CHECK_NONE)
        check_add(&m->transfer, SIDE_DST);
}

ferry_status staging_begin_receiving(message *m, const chunking *chunks, ring *through,
                                     stage_start *expect, stage_poll *arrived)
{
    TRY(begin(m, chunks->chunk_size));
    transfer *t = &m->transfer;
    transfer_add_stage(t, t->engine->host, QUEUE_IN, expect)->poll = arrived;
    if (through && is_compressed(m))
        compressed_add_receiving(t);
    else if (through)
        packing_enable(transfer_add_stage(t, t->desc.dst->endpoint, QUEUE_IN, copy_from_ring));
    staging_add_destination(m);
    transfer_fix_chunking(t, through, chunks->chunk_size, chunks->slot_count);
    m->last_credit = t->chunk_count;
    return FERRY_OK;
}
