/* A message's state machine, which internal.h draws: matching, the rendezvous, moving, ending. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "comm/internal.h"

enum { MAX_UNMATCHED_RTS = 1 << 20 };

static const transport *transport_of(const message *m)
{
    switch (m->cts.transport) {
    case FERRY_TRANSPORT_SHM:
        return &shm_transport;
    case FERRY_TRANSPORT_NET:
        return &net_transport;
    default:
        return &direct_transport;
    }
}

void message_send_packet(message *m, packet *sent)
{
    sent->id = m->id;
    control_send(m->comm, m->peer, sent);
}

transfer *message_begin_transfer(message *m, const copy_desc *desc, const plan *chosen)
{
    transfer_init(&m->transfer, m->comm->engine, desc, chosen);
    m->transfer.owner = m;
    m->has_transfer = true;
    return &m->transfer;
}

static void note_success(const message *m)
{
    ferry_peer_info *info = &m->peer->info;
    size_t size = m->step->desc.size;
    size_t wire_size = size - (m->has_transfer ? m->transfer.saved_bytes : 0);
    m->op->wire_bytes += wire_size;
    if (size == 0 || m->op->channel == CHANNEL_PROOF)
        return;
    *(m->step->sends ? &info->bytes_sent : &info->bytes_received) += size;
    info->wire_bytes_sent += m->step->sends ? wire_size : 0;
    bool first = info->bytes_sent + info->bytes_received == size;
    if (first || info->transport != m->cts.transport)
        log_line(m->comm->engine->config.log, LOG_INFO, "rank %d %s rank %d by %s: %s",
                 m->comm->rank, m->step->sends ? "sends to" : "receives from", m->peer->rank,
                 transport_name((ferry_transport)m->cts.transport), m->cts.reason);
    info->transport = (ferry_transport)m->cts.transport;
    info->device_memory = m->uses_own_memory && own_memory(m)->endpoint->backend != &host_backend;
    if (*m->cts.reason)
        memcpy(info->reason, m->cts.reason, sizeof m->cts.reason);
}

static void succeed(message *m)
{
    note_success(m);
    m->state = MESSAGE_ENDED;
}

static void give_up(message *m, ferry_status status, const char *text)
{
    operation_fail(m->op, status, text);
    m->state = MESSAGE_ENDED;
}

void message_refuse(message *m, const char *text)
{
    packet refusal = {.kind = PACKET_REFUSE};
    snprintf(refusal.blame.text, sizeof refusal.blame.text, "%s", text);
    message_send_packet(m, &refusal);
    give_up(m, FERRY_INVALID, text);
}

static void describe_call(const signature *call, char *text, size_t size)
{
    static const char *const calls[] = {"barrier",    "broadcast",      "reduce",    "all-reduce",
                                        "all-gather", "reduce-scatter", "all-to-all"};
    static const char *const types[] = {"bytes", "bf16", "fp16", "fp32", "fp64", "int32", "int64"};
    static const char *const reductions[] = {"sum", "product", "min", "max", "average"};
    snprintf(text, size, "%s (%" PRIu64 " of %s, %s, root %u, call %u)",
             calls[call->call % COUNT_OF(calls)], call->count, types[call->type % COUNT_OF(types)],
             reductions[call->reduction % COUNT_OF(reductions)], call->root, call->number);
}

static void match(message *m, const packet *received)
{
    const rts_header *theirs = &received->rts;
    const operation *op = m->op;
    char text[2][ERROR_TEXT_SIZE / 4];
    m->id = received->id;
    m->rts = *theirs;
    m->state = MESSAGE_MATCHED;
    clean_text(m->rts.uuid, sizeof m->rts.uuid);
    clean_text(m->rts.obstacle, sizeof m->rts.obstacle);
    direct_take_local_buffer(m);

    if (op->channel == CHANNEL_COLLECTIVE &&
        (memcmp(&theirs->call, &op->call, sizeof op->call) != 0 ||
         theirs->size != m->step->desc.size)) {
        describe_call(&theirs->call, text[0], sizeof text[0]);
        describe_call(&op->call, text[1], sizeof text[1]);
        comm_fail(m->comm, m->peer->rank, "disagrees with rank %d: it calls %s, not %s",
                  m->comm->rank, text[0], text[1]);
    } else if (theirs->size != m->step->desc.size) {
        error_set("rank %d sends %" PRIu64 " bytes with tag %" PRId64 ", but the size that rank %d "
                  "receives is %zu",
                  m->peer->rank, theirs->size, op->tag, m->comm->rank, m->step->desc.size);
        message_refuse(m, error_text());
    } else if (theirs->type && op->type && theirs->type != op->type) {
        error_set("rank %d and rank %d name different types for the message with tag %" PRId64,
                  m->peer->rank, m->comm->rank, op->tag);
        message_refuse(m, error_text());
    }
}

static bool fits(const message *m, const rts_header *theirs)
{
    return theirs->channel == m->op->channel && theirs->tag == m->op->tag;
}

static void match_earlier_rts(message *m)
{
    packet_list *unmatched_rts = &m->peer->unmatched_rts;
    for (queued_packet *each = unmatched_rts->first, *before = NULL; each;
         before = each, each = each->next) {
        if (fits(m, &each->body.rts)) {
            match(m, &packet_list_take(unmatched_rts, before)->body);
            free(each);
            return;
        }
    }
}

static void send_rts(message *m)
{
    m->id = ++m->comm->messages_sent;
    rendezvous_fill_rts(m);
    packet sent = {.kind = PACKET_RTS, .id = m->id, .rts = m->rts};
    if (!control_send(m->comm, m->peer, &sent))
        direct_drop_local_buffer(m->peer, &m->rts);
}

ferry_status message_post(communicator *c, operation *op, const step *desc)
{
    message *m = malloc(sizeof *m);
    if (!m)
        return fail(FERRY_NO_MEMORY, "no memory for a message");
    memset(m, 0, offsetof(message, transfer));
    m->comm = c;
    m->op = op;
    m->step = desc;
    m->peer = &c->peers[desc->peer];
    m->moved_at = clock_ns();
    peer_activate(c, m->peer);
    *c->last_message = m;
    c->last_message = &m->next;
    op->live++;
    if (desc->sends)
        send_rts(m);
    else
        match_earlier_rts(m);
    return FERRY_OK;
}

static void on_rts(communicator *c, peer *from, const packet *received)
{
    for (message *m = c->messages; m; m = m->next) {
        if (m->peer == from && !m->step->sends && m->state == MESSAGE_UNMATCHED &&
            fits(m, &received->rts)) {
            match(m, received);
            return;
        }
    }
    queued_packet *kept =
        from->unmatched_rts.count < MAX_UNMATCHED_RTS ? malloc(sizeof *kept) : NULL;
    if (!kept) {
        direct_drop_local_buffer(from, &received->rts);
        comm_fail(c, from->rank, "has more unmatched sends than rank %d can keep", c->rank);
        return;
    }
    kept->body = *received;
    packet_list_add(&from->unmatched_rts, kept);
}

static bool cts_is_valid(const message *m, const cts_header *cts)
{
    uint32_t rts = m->rts.flags;
    if ((cts->flags & CTS_COMPRESSED && !(rts & RTS_CAN_COMPRESS)) ||
        (cts->flags & CTS_DEVICE_NET && !(rts & RTS_DEVICE_NET)))
        return false;
    if (cts->transport == FERRY_TRANSPORT_IPC || cts->transport == FERRY_TRANSPORT_LOCAL)
        return rts & (cts->transport == FERRY_TRANSPORT_IPC ? RTS_IPC_HANDLE : RTS_LOCAL_BUFFER);
    return cts->transport == m->peer->control_transport && cts->max_chunk >= 32 * KIB;
}

/* This and on_packet_as_receiver() give false for a packet that is out of turn or out of range. */
static bool on_packet_as_sender(message *m, packet *received)
{
    if (received->kind == PACKET_CREDIT) {
        if (m->state < MESSAGE_MOVING || received->chunks.count <= m->credited ||
            received->chunks.count > m->announced)
            return false;
        m->credited = received->chunks.count;
        return true;
    }
    if (m->state != MESSAGE_UNMATCHED)
        return false;
    if (received->kind == PACKET_REFUSE) {
        clean_text(received->blame.text, sizeof received->blame.text);
        give_up(m, FERRY_INVALID, received->blame.text);
        return true;
    }
    m->cts = received->cts;
    m->state = m->step->desc.size ? MESSAGE_MATCHED : MESSAGE_CONFIRMING;
    clean_text(m->cts.reason, sizeof m->cts.reason);
    return m->step->desc.size == 0 || cts_is_valid(m, &m->cts);
}

static void start_moving(message *m, ferry_status built)
{
    if (built == FERRY_OK)
        m->state = m->has_transfer ? MESSAGE_MOVING : MESSAGE_CONFIRMING;
    else
        comm_fail(m->comm, built == FERRY_RANK_FAILED ? m->peer->rank : m->comm->rank, "failed: %s",
                  error_text());
}

static bool on_packet_as_receiver(message *m, const packet *received)
{
    if (received->kind == PACKET_START) {
        if (m->state != MESSAGE_CTS_SENT || m->has_transfer)
            return false;
        start_moving(m, transport_of(m)->receive(m, &received->start));
        return true;
    }
    const transfer *t = &m->transfer;
    if (m->state != MESSAGE_MOVING || m->cts.transport != FERRY_TRANSPORT_SHM ||
        received->chunks.count != m->announced + 1 || m->announced >= t->chunk_count ||
        m->announced - m->credited >= t->slot_count || received->chunks.wire_size > t->chunk_size)
        return false;
    m->wire_sizes[m->announced++ % t->slot_count] = (uint32_t)received->chunks.wire_size;
    return true;
}

void message_on_packet(communicator *c, peer *from, const packet *received)
{
    from->moved_at = clock_ns();
    from->waits_for = -1;
    if (received->kind == PACKET_RTS) {
        on_rts(c, from, received);
        return;
    }
    if (comm_failed(c))
        return;
    bool to_sender = received->kind == PACKET_CTS || received->kind == PACKET_REFUSE ||
                     received->kind == PACKET_CREDIT;
    message *m = c->messages;
    while (m && (m->peer != from || m->step->sends != to_sender || m->id != received->id ||
                 m->state == MESSAGE_ENDED || (!to_sender && m->state == MESSAGE_UNMATCHED)))
        m = m->next;
    packet copy = *received;
    if (!m || received->kind < PACKET_RTS ||
        !(to_sender ? on_packet_as_sender(m, &copy) : on_packet_as_receiver(m, received)))
        comm_fail(c, from->rank, "sent a packet that is out of turn or out of range");
}

static bool advance_matched(message *m)
{
    if (!operation_may_move(m->comm, m->op))
        return false;
    if (m->step->sends) {
        start_moving(m, transport_of(m)->send(m));
        return true;
    }
    ferry_status status = m->step->desc.size ? rendezvous_fill_cts(m) : FERRY_OK;
    if (status == FERRY_TIMEOUT)
        return false;
    if (status != FERRY_OK && m->op->channel == CHANNEL_PROOF) {
        message_refuse(m, error_text());
    } else if (status != FERRY_OK) {
        comm_fail(m->comm, m->comm->rank, "failed: %s", error_text());
    } else {
        message_send_packet(m, &(packet){.kind = PACKET_CTS, .cts = m->cts});
        m->state = MESSAGE_CTS_SENT;
        if (m->step->desc.size == 0)
            succeed(m);
    }
    return true;
}

static bool advance_moving(message *m)
{
    transfer *t = &m->transfer;
    bool moved = false;
    for (size_t pass = 0; pass < MAX_STAGES && !transfer_ended(t) && transfer_advance(t); pass++)
        moved = true;
    if (t->status != FERRY_OK)
        comm_fail(m->comm, m->comm->rank, "failed: %s", t->message);
    else if (t->state == TRANSFER_DRAINED && m->step->sends)
        m->state = MESSAGE_CONFIRMING;
    else if (t->state == TRANSFER_DRAINED && direct_is_revoked(m))
        m->state = MESSAGE_CTS_SENT; /* its ABORT, or the watchdog, will tell why */
    else if (t->state == TRANSFER_DRAINED) {
        message_send_packet(m, &(packet){.kind = PACKET_CREDIT, .chunks.count = m->last_credit});
        succeed(m);
    }
    return moved;
}

static bool advance_failed(message *m)
{
    transfer *t = &m->transfer;
    operation_fail(m->op, FERRY_RANK_FAILED, m->comm->failure);
    if (m->has_transfer && t->state != TRANSFER_DRAINED) {
        /* The peer may yet read the ring, and must find the right bytes in it. */
        if (m->step->sends && t->rings[0])
            t->rings[0]->spoiled = true;
        net_cancel_receives(m);
        transfer_fail(t, fail(FERRY_RANK_FAILED, "%s", m->comm->failure));
        transfer_advance(t);
        if (t->state != TRANSFER_DRAINED)
            return false;
    }
    m->state = MESSAGE_ENDED;
    return true;
}

bool message_is_idle_proof(const message *m)
{
    return m->op->channel == CHANNEL_PROOF && m->state == MESSAGE_UNMATCHED;
}

static bool advance_message(message *m)
{
    if (m->state == MESSAGE_ENDED)
        return true;
    /* A credit that came before the failure still counts. */
    if (m->state == MESSAGE_MOVING && m->step->sends && m->credited == m->transfer.chunk_count &&
        m->credited > 0)
        advance_moving(m);
    if (m->state == MESSAGE_CONFIRMING && m->credited == m->announced) {
        succeed(m);
        return true;
    }
    if (comm_failed(m->comm))
        return advance_failed(m);
    /* Neither end will go on with a test pattern once one of them is leaving. */
    if (message_is_idle_proof(m) && (m->peer->bye_received || m->peer->lost_at ||
                                     (m->comm->closing && clock_ns() - m->moved_at > NS_PER_S))) {
        give_up(m, FERRY_INVALID, "the rank has left");
        return true;
    }
    if (m->state == MESSAGE_MATCHED)
        return advance_matched(m);
    return m->state == MESSAGE_MOVING && advance_moving(m);
}

static void retire(message *m)
{
    shm_release(m);
    net_release(m);
    direct_release(m);
    if (m->has_transfer)
        transfer_destroy(&m->transfer);
    m->op->live--;
    free(m);
}

bool messages_advance(communicator *c)
{
    bool moved = false;
    message **at = &c->messages;
    while (*at) {
        message *m = *at;
        if (advance_message(m)) {
            moved = true;
            m->moved_at = clock_ns();
        }
        if (m->state != MESSAGE_ENDED) {
            at = &m->next;
            continue;
        }
        *at = m->next;
        if (!*at)
            c->last_message = at;
        retire(m);
    }
    return moved;
}
