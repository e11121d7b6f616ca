/* A message's life: matching, agreeing on terms, moving, ending. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "comm/internal.h"

enum { MOST_UNMATCHED_OFFERS = 1 << 20 };

static const transport *transport_of(const message *m)
{
    switch (m->terms.transport) {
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
    post_send(m->comm, m->peer, sent);
}

transfer *message_begin_transfer(message *m, const job *work, const plan *chosen)
{
    transfer_init(&m->transfer, m->comm->engine, work, chosen);
    m->transfer.owner = m;
    m->has_transfer = true;
    return &m->transfer;
}

static void note_success(const message *m)
{
    ferry_peer_info *info = &m->peer->info;
    size_t size = m->step->work.size;
    size_t wire_size = size - (m->has_transfer ? m->transfer.saved_bytes : 0);
    m->op->wire_bytes += wire_size;
    if (size == 0 || m->op->channel == CHANNEL_PROOF)
        return;
    *(m->step->sends ? &info->bytes_sent : &info->bytes_received) += size;
    info->wire_bytes_sent += m->step->sends ? wire_size : 0;
    bool first = info->bytes_sent + info->bytes_received == size;
    if (first || info->transport != m->terms.transport)
        log_line(m->comm->engine->config.log, LOG_INFO, "rank %d %s rank %d by %s: %s",
                 m->comm->rank, m->step->sends ? "sends to" : "receives from", m->peer->rank,
                 transport_name((ferry_transport)m->terms.transport), m->terms.reason);
    info->transport = (ferry_transport)m->terms.transport;
    info->device_memory = m->uses_own_memory && own_memory(m)->endpoint->backend != &host_backend;
    if (*m->terms.reason)
        memcpy(info->reason, m->terms.reason, sizeof m->terms.reason);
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

static void match(message *m, const packet *heard)
{
    const offer *theirs = &heard->offer;
    const operation *op = m->op;
    char text[2][ERROR_TEXT_SIZE / 4];
    m->id = heard->id;
    m->offered = *theirs;
    m->state = MESSAGE_MATCHED;
    clean_text(m->offered.uuid, sizeof m->offered.uuid);
    clean_text(m->offered.obstacle, sizeof m->offered.obstacle);
    direct_take_loan(m);

    if (op->channel == CHANNEL_COLLECTIVE &&
        (memcmp(&theirs->call, &op->call, sizeof op->call) != 0 ||
         theirs->size != m->step->work.size)) {
        describe_call(&theirs->call, text[0], sizeof text[0]);
        describe_call(&op->call, text[1], sizeof text[1]);
        comm_fail(m->comm, m->peer->rank, "disagrees with rank %d: it calls %s, not %s",
                  m->comm->rank, text[0], text[1]);
    } else if (theirs->size != m->step->work.size) {
        error_set("rank %d sends %" PRIu64 " bytes with tag %" PRId64 ", but the size that rank %d "
                  "receives is %zu",
                  m->peer->rank, theirs->size, op->tag, m->comm->rank, m->step->work.size);
        message_refuse(m, error_text());
    } else if (theirs->type && op->type && theirs->type != op->type) {
        error_set("rank %d and rank %d name different types for the message with tag %" PRId64,
                  m->peer->rank, m->comm->rank, op->tag);
        message_refuse(m, error_text());
    }
}

static bool fits(const message *m, const offer *theirs)
{
    return theirs->channel == m->op->channel && theirs->tag == m->op->tag;
}

static void match_earlier_offer(message *m)
{
    packet_list *offers = &m->peer->offers;
    for (queued_packet *each = offers->first, *before = NULL; each;
         before = each, each = each->next) {
        if (fits(m, &each->body.offer)) {
            match(m, &packet_list_take(offers, before)->body);
            free(each);
            return;
        }
    }
}

static void send_offer(message *m)
{
    m->id = ++m->comm->messages_sent;
    terms_offer(m);
    packet sent = {.kind = PACKET_OFFER, .id = m->id, .offer = m->offered};
    if (!post_send(m->comm, m->peer, &sent))
        direct_drop_loan(m->comm, m->peer, &m->offered);
}

ferry_status message_post(communicator *c, operation *op, const step *work)
{
    message *m = malloc(sizeof *m);
    if (!m)
        return fail(FERRY_NO_MEMORY, "no memory for a message");
    memset(m, 0, offsetof(message, transfer));
    m->comm = c;
    m->op = op;
    m->step = work;
    m->peer = &c->peers[work->peer];
    m->moved_at = clock_ns();
    peer_activate(c, m->peer);
    *c->last_message = m;
    c->last_message = &m->next;
    op->live++;
    if (work->sends)
        send_offer(m);
    else
        match_earlier_offer(m);
    return FERRY_OK;
}

static void hear_offer(communicator *c, peer *from, const packet *heard)
{
    for (message *m = c->messages; m; m = m->next) {
        if (m->peer == from && !m->step->sends && m->state == MESSAGE_UNMATCHED &&
            fits(m, &heard->offer)) {
            match(m, heard);
            return;
        }
    }
    queued_packet *kept = from->offers.count < MOST_UNMATCHED_OFFERS ? malloc(sizeof *kept) : NULL;
    if (!kept) {
        direct_drop_loan(c, from, &heard->offer);
        comm_fail(c, from->rank, "has more unmatched sends than rank %d can keep", c->rank);
        return;
    }
    kept->body = *heard;
    packet_list_add(&from->offers, kept);
}

static bool terms_are_possible(const message *m, const acceptance *terms)
{
    uint32_t offered = m->offered.flags;
    if ((terms->flags & ACCEPT_CODED && !(offered & OFFER_CODES)) ||
        (terms->flags & ACCEPT_DEVICE_NET && !(offered & OFFER_DEVICE_NET)))
        return false;
    if (terms->transport == FERRY_TRANSPORT_IPC || terms->transport == FERRY_TRANSPORT_LOCAL)
        return offered & (terms->transport == FERRY_TRANSPORT_IPC ? OFFER_LENDS : OFFER_POINTS);
    return terms->transport == m->peer->carrier && terms->largest_chunk >= 32 * KIB;
}

/* False if the packet is out of turn or out of range. */
static bool hear_as_sender(message *m, packet *heard)
{
    if (heard->kind == PACKET_CREDIT) {
        if (m->state < MESSAGE_MOVING || heard->chunks.count <= m->credited ||
            heard->chunks.count > m->announced)
            return false;
        m->credited = heard->chunks.count;
        return true;
    }
    if (m->state != MESSAGE_UNMATCHED)
        return false;
    if (heard->kind == PACKET_REFUSE) {
        clean_text(heard->blame.text, sizeof heard->blame.text);
        give_up(m, FERRY_INVALID, heard->blame.text);
        return true;
    }
    m->terms = heard->accept;
    m->state = m->step->work.size ? MESSAGE_MATCHED : MESSAGE_CONFIRMING;
    clean_text(m->terms.reason, sizeof m->terms.reason);
    return m->step->work.size == 0 || terms_are_possible(m, &m->terms);
}

static void start_moving(message *m, ferry_status built)
{
    if (built == FERRY_OK)
        m->state = m->has_transfer ? MESSAGE_MOVING : MESSAGE_CONFIRMING;
    else
        comm_fail(m->comm, built == FERRY_RANK_FAILED ? m->peer->rank : m->comm->rank, "failed: %s",
                  error_text());
}

static bool hear_as_receiver(message *m, const packet *heard)
{
    if (heard->kind == PACKET_START) {
        if (m->state != MESSAGE_ACCEPTED || m->has_transfer)
            return false;
        start_moving(m, transport_of(m)->receive(m, &heard->start));
        return true;
    }
    const transfer *t = &m->transfer;
    if (m->state != MESSAGE_MOVING || m->terms.transport != FERRY_TRANSPORT_SHM ||
        heard->chunks.count != m->announced + 1 || m->announced >= t->chunk_count ||
        m->announced - m->credited >= t->slot_count || heard->chunks.wire_size > t->chunk_size)
        return false;
    m->wire_sizes[m->announced++ % t->slot_count] = (uint32_t)heard->chunks.wire_size;
    return true;
}

void message_hear(communicator *c, peer *from, const packet *heard)
{
    from->moved_at = clock_ns();
    from->waits_for = -1;
    if (heard->kind == PACKET_OFFER) {
        hear_offer(c, from, heard);
        return;
    }
    if (comm_failed(c))
        return;
    bool to_sender = heard->kind == PACKET_ACCEPT || heard->kind == PACKET_REFUSE ||
                     heard->kind == PACKET_CREDIT;
    message *m = c->messages;
    while (m && (m->peer != from || m->step->sends != to_sender || m->id != heard->id ||
                 m->state == MESSAGE_ENDED || (!to_sender && m->state == MESSAGE_UNMATCHED)))
        m = m->next;
    packet copy = *heard;
    if (!m || heard->kind < PACKET_OFFER ||
        !(to_sender ? hear_as_sender(m, &copy) : hear_as_receiver(m, heard)))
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
    ferry_status status = m->step->work.size ? terms_choose(m) : FERRY_OK;
    if (status == FERRY_TIMEOUT)
        return false;
    if (status != FERRY_OK && m->op->channel == CHANNEL_PROOF) {
        message_refuse(m, error_text());
    } else if (status != FERRY_OK) {
        comm_fail(m->comm, m->comm->rank, "failed: %s", error_text());
    } else {
        message_send_packet(m, &(packet){.kind = PACKET_ACCEPT, .accept = m->terms});
        m->state = MESSAGE_ACCEPTED;
        if (m->step->work.size == 0)
            succeed(m);
    }
    return true;
}

static bool advance_moving(message *m)
{
    transfer *t = &m->transfer;
    bool moved = false;
    for (size_t pass = 0; pass < MOST_STAGES && !transfer_ended(t) && transfer_advance(t); pass++)
        moved = true;
    if (t->status != FERRY_OK)
        comm_fail(m->comm, m->comm->rank, "failed: %s", t->message);
    else if (t->state == TRANSFER_DRAINED && m->step->sends)
        m->state = MESSAGE_CONFIRMING;
    else if (t->state == TRANSFER_DRAINED && direct_is_revoked(m))
        m->state = MESSAGE_ACCEPTED; /* its ABORT, or the watchdog, will tell why */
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
    if (message_is_idle_proof(m) && (m->peer->said_bye || m->peer->lost_at ||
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
