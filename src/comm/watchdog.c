/*
 * Finding the rank at fault. A rank that waits pings its peer, whose progress thread answers with
 * whom it is waiting for in turn. So a whole chain of waiting ranks names the one at its end.
 */
#include <stdio.h>
#include <string.h>

#include "comm/internal.h"

#define WATCH_PERIOD_NS (2 * NS_PER_MS)
#define MAX_PING_PERIOD_NS (250 * NS_PER_MS)
/*
 * A failing rank sends ABORT before it exits. Wait this long for one, since it names the real
 * cause.
 */
#define LOSS_GRACE_NS (100 * NS_PER_MS)
#define MIN_SUSPENSION_NS (100 * NS_PER_MS)
#define DISCONNECT_DELAY_NS (300 * NS_PER_MS)

static int64_t ping_period(const communicator *c)
{
    return c->timeout_ns / 32 < MAX_PING_PERIOD_NS ? c->timeout_ns / 32 : MAX_PING_PERIOD_NS;
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* A matched message may queue behind the peer's others, so their progress counts for it too. */
static int64_t stalled_since(const message *m)
{
    int64_t since = later(m->moved_at, m->comm->resumed_at);
    return m->state == MESSAGE_UNMATCHED || !m->peer ? since : later(since, m->peer->moved_at);
}

/* The rank at the end of the chain that the message waits for. */
static int blocking_rank(const communicator *c, const message *m)
{
    if (!m->peer || (m->op->dep.pooled && m->state == MESSAGE_MATCHED))
        return c->rank;
    return m->peer->waits_for >= 0 ? m->peer->waits_for : m->peer->rank;
}

static int longest_wait(const communicator *c)
{
    const message *oldest = NULL;
    for (const message *m = TAILQ_FIRST(&c->messages); m; m = TAILQ_NEXT(m, in_all)) {
        if (m->state != MESSAGE_ENDED && (!oldest || stalled_since(m) < stalled_since(oldest)))
            oldest = m;
    }
    return oldest && clock_ns() - stalled_since(oldest) > ping_period(c) ? blocking_rank(c, oldest)
                                                                         : -1;
}

static void ping(communicator *c, peer *silent, int64_t now)
{
    if (now - silent->pinged_at < ping_period(c))
        return;
    silent->pinged_at = now;
    if (silent->control_transport == FERRY_TRANSPORT_SHM && !segment_exists(silent->liveness_id))
        peer_lose(silent, "its process has ended");
    if (silent->unanswered_since)
        return;
    silent->unanswered_since = now;
    control_send_kind(c, silent, PACKET_PING, 0);
}

static void watch(communicator *c, message *m, int64_t now)
{
    peer *other = m->peer;
    double waited = (double)(now - stalled_since(m)) / NS_PER_S;
    bool delivered =
        is_send(m) && m->credited > 0 && m->has_transfer && m->credited == m->transfer.chunk_count;
    /* An eager message needs nothing more of its peer, which may leave. */
    if (m->rts.flags & RTS_EAGER && (!is_send(m) || m->credited == m->announced))
        return;
    if (other->bye_received && !delivered)
        comm_fail(c, other->rank, "has left, while rank %d was waiting for it", c->rank);
    else if (other->lost_at && now - other->lost_at > LOSS_GRACE_NS)
        comm_fail(c, other->rank, "is lost: %s", other->loss);
    else if (now - stalled_since(m) < ping_period(c))
        return;
    else if (other->unanswered_since &&
             now - later(other->unanswered_since, c->resumed_at) > c->timeout_ns / 4 * 3)
        comm_fail(c, other->rank,
                  "has not answered rank %d for %.3g s: it is stopped, dead or cut off", c->rank,
                  (double)(now - other->unanswered_since) / NS_PER_S);
    else if (now - stalled_since(m) > c->timeout_ns - ping_period(c))
        comm_fail(c, blocking_rank(c, m), "has stalled: rank %d waited %.3g s to %s rank %d",
                  c->rank, waited, is_send(m) ? "send to" : "receive from", other->rank);
    else
        ping(c, other, now);
}

void watchdog_check(communicator *c)
{
    int64_t now = clock_ns();
    /* A look at every message must stay a small share of the time, however many there are. */
    if (now - c->watched_at < WATCH_PERIOD_NS + (int64_t)c->message_count * NS_PER_US)
        return;
    /* This process was suspended, and so perhaps was the whole job: nobody is to blame for that. */
    if (now - c->watched_at > MIN_SUSPENSION_NS + (int64_t)c->message_count * NS_PER_US)
        c->resumed_at = now;
    c->watched_at = now;
    for (message *m = TAILQ_FIRST(&c->messages); m && !comm_failed(c); m = TAILQ_NEXT(m, in_all)) {
        if (m->peer && m->state != MESSAGE_ENDED && !message_is_idle_proof(m))
            watch(c, m, now);
        else if (!m->peer && now - stalled_since(m) > c->timeout_ns)
            comm_fail(c, c->rank, "has stalled: its device did not finish a copy or a reduction");
    }
    for (peer *each = c->active; each; each = each->next_active) {
        direct_recall_released(c, each);
        shm_forget_rings(c, each, each->lost_at ? 0 : KEPT_RINGS);
        if (comm_failed(c) && now - c->failed_at > DISCONNECT_DELAY_NS)
            net_disconnect(&each->link);
    }
}

void watchdog_on_packet(communicator *c, peer *from, const packet *received)
{
    packet copy = *received;
    bool names_rank = copy.blame.rank >= 0 && copy.blame.rank < c->size;
    switch (copy.kind) {
    case PACKET_PING:
        control_send(c, from, &(packet){.kind = PACKET_PONG, .blame.rank = longest_wait(c)});
        break;
    case PACKET_PONG:
        from->waits_for = names_rank && copy.blame.rank != c->rank ? copy.blame.rank : -1;
        break;
    case PACKET_ABORT:
        clean_text(copy.blame.text, sizeof copy.blame.text);
        comm_fail_quietly(c, names_rank ? copy.blame.rank : from->rank, copy.blame.text);
        break;
    case PACKET_BYE:
        from->bye_received = from->bye_done = true;
        peer_forget(c, from);
        if (!from->bye_sent) /* two BYEs that cross acknowledge each other */
            control_send_kind(c, from, PACKET_BYE_ACK, 0);
        break;
    case PACKET_BYE_ACK:
        from->bye_done = true;
        break;
    default:
        comm_fail(c, from->rank, "sent a packet of no known kind");
    }
}
