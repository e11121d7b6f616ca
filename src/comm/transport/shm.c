/* `shm`: the sender's copy engine fills a ring in shared memory, and the receiver's drains it. */
#include <stdlib.h>

#include "comm/internal.h"

#define MAX_RING (64 * MIB)

/* Two copy engines need no more, and a ring this small may stay in the processor's cache. */
#define MAX_PLAIN_CHUNK (2 * MIB)
enum { PLAIN_SLOTS = 4 };

static ferry_status announce_chunk(transfer *t, stage *self, const chunk *piece)
{
    (void)self;
    message *m = t->owner;
    m->announced = piece->index + 1;
    message_send_packet(
        m, &(packet){.kind = PACKET_CHUNK, .chunks = {m->announced, staging_wire_size(t, piece)}});
    return FERRY_OK;
}

static ferry_status begin_sending(message *m)
{
    bool plain = !(m->cts.flags & CTS_COMPRESSED) && !m->step->desc.layout;
    if (plain)
        m->cts.max_chunk = min_size(m->cts.max_chunk, MAX_PLAIN_CHUNK);
    TRY(staging_begin_sending(m, true, true));
    if (plain)
        m->transfer.max_slots = PLAIN_SLOTS;
    stage *wire = transfer_add_stage(&m->transfer, m->comm->engine->host, QUEUE_IN, announce_chunk);
    wire->set_up = staging_send_start;
    wire->poll = staging_count_credits;
    return FERRY_OK;
}

static void detach(communicator *c, attachment *gone)
{
    pinning *pinned = &gone->view.pins[0];
    if (pinned->endpoint)
        pinned->endpoint->backend->unpin(pinned);
    segment_detach(&gone->view.shared);
    endpoint_release(c->engine, gone->pinned_for);
    free(gone);
}

/*
 * An idle mapping is dropped if it is pinned in the application's own context, which may be
 * destroyed, or if the sender's pool has freed the ring, whose memory would then escape the
 * sender's cap.
 */
static bool may_keep(const attachment *idle)
{
    return idle->pinned_for->life != ENDPOINT_BORROWED && !*ring_retired(&idle->view);
}

void shm_forget_rings(communicator *c, peer *of, size_t keep)
{
    size_t idle = 0;
    for (attachment **at = &of->rings; *at;) {
        attachment *each = *at;
        if (each->users > 0 || (may_keep(each) && ++idle <= keep)) {
            at = &each->next;
            continue;
        }
        *at = each->next;
        detach(c, each);
    }
}

static ferry_status attach(const chunking *chunks, endpoint *at, attachment **out)
{
    attachment *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return fail(FERRY_NO_MEMORY, "no memory to attach a shared ring");
    if (segment_attach(chunks->ring_id, chunks->ring_size + RING_CONTROL_SIZE,
                       &fresh->view.shared) != FERRY_OK) {
        free(fresh);
        return FERRY_RANK_FAILED;
    }
    fresh->view.data = fresh->view.shared.data;
    fresh->view.size = chunks->ring_size;
    fresh->view.serial = chunks->ring_serial;
    fresh->pinned_for = at;
    endpoint_hold(at);
    pin_if_possible(at, fresh->view.data, fresh->view.size, &fresh->view.pins[0]);
    *out = fresh;
    return FERRY_OK;
}

static ferry_status find_ring(message *m, const chunking *chunks)
{
    endpoint *at = own_memory(m)->endpoint;
    attachment **link = &m->peer->rings;
    while (*link &&
           ((*link)->view.serial != chunks->ring_serial || (*link)->pinned_for != at ||
            (*link)->view.shared.id != chunks->ring_id || (*link)->view.size != chunks->ring_size))
        link = &(*link)->next;
    attachment *found = *link;
    if (found)
        *link = found->next;
    else
        TRY(attach(chunks, at, &found));
    found->next = m->peer->rings;
    found->users++;
    m->attached = m->peer->rings = found;
    return FERRY_OK;
}

void shm_release(message *m)
{
    if (!m->attached)
        return;
    m->attached->users--;
    shm_forget_rings(m->comm, m->peer, KEPT_RINGS);
}

static ferry_status count_arrivals(transfer *t, stage *self, size_t *finished)
{
    message *m = t->owner;
    *finished = self->started;
    if (t->status != FERRY_OK)
        return FERRY_OK;
    for (; m->requests_ended < min_size(m->announced, self->started); m->requests_ended++)
        TRY(staging_note_arrival(t, m->requests_ended,
                                 m->wire_sizes[m->requests_ended % t->slot_count]));
    *finished = m->requests_ended;
    return FERRY_OK;
}

/* The last credit goes out when the transfer has ended, and has been seen to end well. */
static ferry_status return_slot(transfer *t, stage *self, const chunk *piece)
{
    (void)self;
    message *m = t->owner;
    m->credited = piece->index + 1;
    if (m->credited + t->slot_count <= t->chunk_count)
        message_send_packet(m, &(packet){.kind = PACKET_CREDIT, .chunks.count = m->credited});
    return FERRY_OK;
}

static ferry_status begin_receiving(message *m, const chunking *chunks)
{
    TRY(staging_check_chunking(m, chunks, chunks->ring_size <= MAX_RING ? chunks->ring_size : 0));
    TRY(find_ring(m, chunks));
    TRY(staging_begin_receiving(m, chunks, &m->attached->view, stage_pass, count_arrivals));
    if (m->transfer.chunk_count > m->transfer.slot_count)
        transfer_add_stage(&m->transfer, m->comm->engine->host, QUEUE_OUT, return_slot);
    return FERRY_OK;
}

const transport shm_transport = {begin_sending, begin_receiving};
