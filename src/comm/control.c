/* Packets, in order, through a mailbox or through UCX. Connections are made here, on first use. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "comm/internal.h"

/* So that one busy peer cannot keep a pass from ending. */
enum { MAX_PACKETS_A_PASS = 64 };

void clean_text(char *text, size_t size)
{
    text[size - 1] = '\0';
    for (; *text; text++) {
        if (*text < ' ' || *text > '~')
            *text = '?';
    }
}

void packet_list_add(packet_list *list, queued_packet *added)
{
    added->next = NULL;
    *(list->first ? &list->last->next : &list->first) = added;
    list->last = added;
    list->count++;
}

queued_packet *packet_list_take(packet_list *list)
{
    queued_packet *taken = list->first;
    list->first = taken->next;
    list->count--;
    return taken;
}

void peer_lose(peer *lost, const char *cause)
{
    if (lost->lost_at)
        return;
    lost->lost_at = clock_ns();
    snprintf(lost->loss, sizeof lost->loss, "%s", cause);
}

void peer_activate(communicator *c, peer *other)
{
    if (other->listed)
        return;
    other->listed = true;
    other->next_active = c->active;
    c->active = other;
}

/* Made of the secret, so that a stranger's packets never match. Chunks have the top bit set. */
static uint64_t packet_tag(const communicator *c)
{
    uint64_t tag;
    memcpy(&tag, c->secret, sizeof tag);
    return tag >> 1;
}

static void control_receive(communicator *c, queued_packet *slot)
{
    net_receive(c->net, &slot->body, sizeof slot->body + MAX_EAGER, packet_tag(c), &slot->request);
}

ferry_status control_open(communicator *c)
{
    for (size_t i = 0; c->net && i < POSTED_PACKETS; i++) {
        c->posted[i] = calloc(1, sizeof(queued_packet) + MAX_EAGER);
        if (!c->posted[i])
            return fail(FERRY_NO_MEMORY, "no memory to receive packets");
        control_receive(c, c->posted[i]);
        if (c->posted[i]->request.error)
            return fail(FERRY_DRIVER_ERROR, "UCX takes no receive: %s",
                        c->posted[i]->request.error);
    }
    return FERRY_OK;
}

static void connect_to(communicator *c, peer *to)
{
    peer_activate(c, to);
    ferry_status status = to->control_transport == FERRY_TRANSPORT_NET
                              ? net_connect(c->net, to->address, &to->link)
                              : mailbox_attach(to->box_id, c->neighbour_count, &to->box);
    to->connected = status == FERRY_OK;
    if (!to->connected)
        peer_lose(to, error_text());
}

static bool put(communicator *c, peer *to, const packet *sent, const void *payload)
{
    /* Through our own mapping where it is ours, so that a race detector sees one address. */
    return mailbox_put(to->rank == c->rank ? &c->box : &to->box, c->peers[c->rank].local_rank, sent,
                       payload);
}

bool control_send_eager(communicator *c, peer *to, packet *sent, const void *payload, size_t size)
{
    sent->payload_size = (uint32_t)size;
    memcpy(sent->secret, c->secret, sizeof sent->secret);
    sent->version = WIRE_VERSION;
    sent->from = (uint32_t)c->rank;
    if (!to->connected && !to->lost_at)
        connect_to(c, to);
    if (to->lost_at)
        return false;
    if (to->control_transport == FERRY_TRANSPORT_SHM && !to->outgoing.first &&
        put(c, to, sent, payload))
        return true;

    queued_packet *queued = calloc(1, sizeof *queued + size);
    if (!queued) {
        peer_lose(to, "there is no memory for a packet to it");
        return false;
    }
    queued->body = *sent;
    if (size > 0)
        memcpy(queued->payload, payload, size);
    packet_list_add(&to->outgoing, queued);
    if (to->control_transport == FERRY_TRANSPORT_NET)
        net_send(&to->link, &queued->body, sizeof queued->body + size, packet_tag(c),
                 &queued->request);
    return true;
}

bool control_send(communicator *c, peer *to, packet *sent)
{
    return control_send_eager(c, to, sent, NULL, 0);
}

void control_send_kind(communicator *c, peer *to, packet_kind kind, uint64_t id)
{
    control_send(c, to, &(packet){.kind = kind, .id = id});
}

static bool flush(communicator *c, peer *to)
{
    bool moved = false;
    for (queued_packet *first; (first = to->outgoing.first); moved = true) {
        if (to->control_transport == FERRY_TRANSPORT_NET
                ? !net_request_ended(&first->request)
                : !put(c, to, &first->body, first->payload))
            break;
        if (first->request.error)
            peer_lose(to, first->request.error);
        free(packet_list_take(&to->outgoing));
    }
    if (to->link.error)
        peer_lose(to, to->link.error);
    return moved;
}

static bool knows_secret(const communicator *c, const packet *received)
{
    unsigned difference = 0;
    for (size_t i = 0; i < SECRET_SIZE; i++)
        difference |= received->secret[i] ^ c->secret[i];
    return difference == 0;
}

/* `expected` is the rank whose queue it came from, or -1 if it came through UCX. */
static void deliver(communicator *c, const packet *received, int expected)
{
    if (!knows_secret(c, received) || received->version != WIRE_VERSION ||
        received->from >= (uint32_t)c->size)
        return;
    peer *from = &c->peers[received->from];
    if (expected < 0 ? from->control_transport != FERRY_TRANSPORT_NET : from->rank != expected)
        return;
    peer_activate(c, from);
    from->unanswered_since = 0;
    from->heard_from = true;
    if (received->kind >= PACKET_PING)
        watchdog_on_packet(c, from, received);
    else if (received->kind >= PACKET_IPC_CLOSE)
        direct_on_packet(c, from, received);
    else if (received->kind == PACKET_PROVE)
        proof_on_packet(c, from, received);
    else
        message_on_packet(c, from, received);
}

static bool poll_mailbox(communicator *c)
{
    bool moved = false;
    packet received[1 + MAX_EAGER / sizeof(packet) + 1];
    for (size_t sender = 0; sender < c->neighbour_count; sender++) {
        for (size_t i = 0; i < MAX_PACKETS_A_PASS && mailbox_take(&c->box, sender, received); i++) {
            deliver(c, received, c->neighbours[sender]);
            moved = true;
        }
    }
    return moved;
}

static bool poll_net(communicator *c)
{
    bool moved = net_progress(c->net);
    for (size_t i = 0; i < MAX_PACKETS_A_PASS; i++, moved = true) {
        queued_packet *slot = c->posted[c->next_posted % POSTED_PACKETS];
        if (!net_request_ended(&slot->request))
            break;
        if (!slot->request.error &&
            slot->request.length == sizeof slot->body + slot->body.payload_size)
            deliver(c, &slot->body, -1);
        control_receive(c, slot);
        c->next_posted++;
    }
    return moved;
}

bool control_poll(communicator *c)
{
    bool moved = poll_mailbox(c);
    if (c->net)
        moved |= poll_net(c);
    for (peer *each = c->active; each; each = each->next_active)
        moved |= flush(c, each);
    return moved;
}

static bool requests_ended(communicator *c)
{
    bool ended = true;
    for (size_t i = 0; i < POSTED_PACKETS && c->posted[i]; i++)
        ended &= net_request_ended(&c->posted[i]->request);
    for (peer *each = c->active; each; each = each->next_active) {
        for (queued_packet *sent = each->outgoing.first; sent; sent = sent->next)
            ended &= net_request_ended(&sent->request);
    }
    return ended;
}

static void close_net(communicator *c)
{
    for (peer *each = c->active; each; each = each->next_active)
        net_disconnect(&each->link);
    for (size_t i = 0; i < POSTED_PACKETS && c->posted[i]; i++)
        net_cancel(c->net, &c->posted[i]->request);
    for (int64_t deadline = clock_deadline(1000); clock_ns() < deadline;) {
        if (!net_progress(c->net) && requests_ended(c))
            break;
    }
    net_close(c->net);
    c->net = NULL;
    for (size_t i = 0; i < POSTED_PACKETS; i++)
        free(c->posted[i]);
}

void control_close(communicator *c)
{
    if (c->net)
        close_net(c);
    for (peer *each = c->active; each; each = each->next_active) {
        while (each->outgoing.first) {
            queued_packet *unsent = packet_list_take(&each->outgoing);
            if (unsent->body.kind == PACKET_RTS)
                direct_drop_local_buffer(each, &unsent->body.rts);
            free(unsent);
        }
        segment_detach(&each->box.memory);
    }
    segment_detach(&c->box.memory);
    segment_detach(&c->liveness);
}
