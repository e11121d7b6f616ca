/* The two halves of a staged transfer, which shm and net join in their own ways. */
#include "comm/internal.h"
#include "route/packing.h"
#include "route/reduce.h"
#include "route/route.h"

static bool is_coded(const message *m)
{
    return m->terms.flags & ACCEPT_CODED;
}

static ferry_status begin(message *m, size_t chunk_size)
{
    plan chosen = {.way = is_coded(m) ? METHOD_COMPRESSED : METHOD_STAGED,
                   .type = m->op->type,
                   .tuned.chunk = chunk_size};
    TRY(packing_open(&m->step->work, &chosen));
    message_begin_transfer(m, &m->step->work, &chosen);
    return FERRY_OK;
}

ferry_status relay_begin_sending(message *m, bool through_ring, bool shared)
{
    size_t size = m->step->work.size;
    TRY(begin(m, min_size(plan_tuning(METHOD_STAGED, NULL, size).chunk, m->terms.largest_chunk)));
    transfer *t = &m->transfer;
    if (!through_ring)
        return FERRY_OK;
    packing_add_gather(t);
    transfer_add_ring(t, t->work.src->endpoint, NULL);
    t->ring_needs[0].use = shared ? RING_SHARED : RING_OUTBOUND;
    if (is_coded(m))
        compressed_add_sending(t);
    else
        packing_equip(transfer_add_stage(t, t->work.src->endpoint, LANE_OUT, copy_to_ring));
    return FERRY_OK;
}

ferry_status relay_send_start(transfer *t, stage *self)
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

size_t relay_wire_size(const transfer *t, const chunk *piece)
{
    return t->coding.sizes[piece->slot] ? t->coding.sizes[piece->slot] : piece->size;
}

ferry_status relay_count_credits(transfer *t, stage *self, size_t *finished)
{
    const message *m = t->owner;
    *finished = t->status == FERRY_OK ? m->credited : self->started;
    return FERRY_OK;
}

ferry_status relay_check_geometry(const message *m, const geometry *cut, size_t ring_size)
{
    size_t size = m->step->work.size;
    /* A chunk must hold whole elements, or a reduction would split one. */
    if (cut->chunk_size == 0 || cut->chunk_size > min_size(size, m->terms.largest_chunk) ||
        (cut->chunk_size < size && cut->chunk_size % SLOT_ALIGNMENT != 0) || cut->slot_count == 0 ||
        cut->slot_count > MOST_SLOTS ||
        cut->slot_count * round_up(cut->chunk_size, SLOT_ALIGNMENT) > ring_size)
        return fail(FERRY_RANK_FAILED, "it cuts a message into chunks that are out of range");
    return FERRY_OK;
}

ferry_status relay_note_arrival(transfer *t, size_t index, size_t wire_size)
{
    message *m = t->owner;
    size_t size = min_size(t->chunk_size, t->work.size - index * t->chunk_size);
    if (wire_size == 0 || wire_size > size || (wire_size < size && !is_coded(m))) {
        comm_fail(m->comm, m->peer->rank, "sent a chunk of %zu bytes in place of %zu", wire_size,
                  size);
        return fail(FERRY_RANK_FAILED, "%s", m->comm->failure);
    }
    t->coding.sizes[index % t->slot_count] = wire_size < size ? (uint32_t)wire_size : 0;
    t->saved_bytes += size - wire_size;
    return FERRY_OK;
}

void relay_add_sink(message *m)
{
    if (m->step->reducing.operand)
        reduce_add(&m->transfer, &m->step->reducing);
    else
        packing_add_scatter(&m->transfer);
}

ferry_status relay_begin_receiving(message *m, const geometry *cut, ring *through,
                                   stage_start *expect, stage_poll *arrived)
{
    TRY(begin(m, cut->chunk_size));
    transfer *t = &m->transfer;
    transfer_add_stage(t, t->engine->host, LANE_IN, expect)->poll = arrived;
    if (through && is_coded(m))
        compressed_add_receiving(t);
    else if (through)
        packing_equip(transfer_add_stage(t, t->work.dst->endpoint, LANE_IN, copy_from_ring));
    relay_add_sink(m);
    transfer_fix_cut(t, through, cut->chunk_size, cut->slot_count);
    m->last_credit = t->chunk_count;
    return FERRY_OK;
}
