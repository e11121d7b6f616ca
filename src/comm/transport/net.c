/* `net`: each chunk is one UCX message, from and to a ring or the buffer itself. */
#include "comm/internal.h"

/* A socket's buffers and a slot this large stay in the processor's cache. */
#define MAX_NET_CHUNK (2 * MIB)

static bool is_plain_host_memory(const message *m)
{
    return endpoint_can(own_memory(m)->endpoint, CAN_BE_DEREFERENCED) && !m->step->desc.layout &&
           !(m->cts.flags & CTS_COMPRESSED);
}

static ferry_status count_ended(transfer *t, stage *self, size_t *finished)
{
    message *m = t->owner;
    ferry_status status = FERRY_OK;
    for (; status == FERRY_OK && m->requests_ended < self->started; m->requests_ended++) {
        net_request *request = &m->requests[m->requests_ended % t->slot_count];
        if (!net_request_ended(request))
            break;
        if (t->status != FERRY_OK)
            continue;
        if (request->error) { /* the watchdog says whose fault it is */
            peer_lose(m->peer, request->error);
            break;
        }
        if (request->receives)
            status = staging_note_arrival(t, m->requests_ended, request->length);
    }
    *finished = status == FERRY_OK ? m->requests_ended : 0;
    return status;
}

static ferry_status send_chunk(transfer *t, stage *self, const chunk *piece)
{
    (void)self;
    message *m = t->owner;
    place from = m->uses_own_memory ? chunk_source(t, piece) : chunk_slot(t, 0, piece);
    net_send(&m->peer->link, place_pointer(from), staging_wire_size(t, piece),
             m->cts.token + piece->index, &m->requests[piece->slot]);
    m->announced = piece->index + 1;
    return FERRY_OK;
}

static ferry_status begin_sending(message *m)
{
    m->uses_own_memory = m->cts.flags & CTS_DEVICE_NET || is_plain_host_memory(m);
    TRY(staging_begin_sending(m, !m->uses_own_memory, false));
    stage *wire = transfer_add_stage(&m->transfer, m->comm->engine->host, QUEUE_IN, send_chunk);
    wire->set_up = staging_send_start;
    wire->poll = count_ended;
    return FERRY_OK;
}

/*
 * The receiver takes its ring before it sends the CTS, so that a sender that has begun can always
 * finish.
 */
ferry_status net_reserve(message *m)
{
    m->cts.token = comm_random(m->comm) >> 2 | UINT64_C(1) << 63;
    m->cts.max_chunk = MAX_NET_CHUNK;
    m->uses_own_memory |= is_plain_host_memory(m);
    if (m->uses_own_memory)
        return FERRY_OK;
    ring_need need = {.users = {own_memory(m)->endpoint}, .use = RING_INBOUND};
    size_t wanted = min_size(m->step->desc.size, MAX_SLOTS * MAX_NET_CHUNK);
    TRY(pool_take(m->comm->engine->staging, &need, 1, wanted, &m->inbound));
    if (!m->inbound)
        return fail(FERRY_TIMEOUT, "no staging memory is free");
    if (m->step->desc.size > m->inbound->size)
        m->cts.max_chunk =
            min_size(MAX_NET_CHUNK, max_size(m->inbound->size / 4 / (64 * KIB), 1) * 64 * KIB);
    return FERRY_OK;
}

void net_cancel_receives(message *m)
{
    for (size_t slot = 0; m->comm->net && slot < MAX_SLOTS; slot++)
        net_cancel(m->comm->net, &m->requests[slot]);
}

void net_release(message *m)
{
    if (m->inbound)
        pool_give_back(m->comm->engine->staging, m->inbound);
}

static ferry_status expect_chunk(transfer *t, stage *self, const chunk *piece)
{
    (void)self;
    message *m = t->owner;
    place to = m->uses_own_memory ? chunk_destination(t, piece) : chunk_slot(t, 0, piece);
    net_receive(m->comm->net, place_pointer(to), piece->size, m->cts.token + piece->index,
                &m->requests[piece->slot]);
    return FERRY_OK;
}

static ferry_status begin_receiving(message *m, const chunking *theirs)
{
    chunking chunks = *theirs;
    size_t room = m->inbound ? m->inbound->size : SIZE_MAX;
    TRY(staging_check_chunking(m, &chunks, SIZE_MAX));
    chunks.slot_count =
        min_size(chunks.slot_count, room / round_up(chunks.chunk_size, SLOT_ALIGNMENT));
    TRY(staging_check_chunking(m, &chunks, room));
    return staging_begin_receiving(m, &chunks, m->inbound, expect_chunk, count_ended);
}

const transport net_transport = {begin_sending, begin_receiving};
