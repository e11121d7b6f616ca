#include <search.h>
#include <stdlib.h>

#include "comm/internal.h"

enum { MAX_UNMATCHED_RTS = 1 << 20 };

/* What waits for its other half, for one peer, channel and tag. One of the two lists is empty. */
typedef struct match_queue {
    int rank;
    uint32_t channel;
    int64_t tag;
    message *first_receive, *last_receive;
    packet_list packets;
} match_queue;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_envelope(const void *a, const void *b)
{
    const match_queue *x = a;
    const match_queue *y = b;
    if (x->rank != y->rank)
        return COMPARE(x->rank, y->rank);
    return x->channel != y->channel ? COMPARE(x->channel, y->channel) : COMPARE(x->tag, y->tag);
}

static match_queue *find_queue(communicator *c, const match_queue *key)
{
    match_queue **found = tfind(key, &c->unmatched, by_envelope);
    return found ? *found : NULL;
}

static match_queue *find_or_add_queue(communicator *c, match_queue key)
{
    match_queue *found = find_queue(c, &key);
    if (found)
        return found;
    found = malloc(sizeof *found);
    if (found)
        *found = key;
    if (found && tsearch(found, &c->unmatched, by_envelope))
        return found;
    free(found);
    return NULL;
}

static void drop_if_empty(communicator *c, match_queue *q)
{
    if (q->first_receive || q->packets.first)
        return;
    tdelete(q, &c->unmatched, by_envelope);
    free(q);
}

static match_queue envelope_of(const message *m)
{
    return (match_queue){.rank = m->peer->rank, .channel = m->op->channel, .tag = m->step->tag};
}

ferry_status match_receive(communicator *c, message *m, queued_packet **rts)
{
    match_queue *q = find_or_add_queue(c, envelope_of(m));
    if (!q)
        return fail(FERRY_NO_MEMORY, "no memory for a receive");
    *rts = q->packets.first ? packet_list_take(&q->packets) : NULL;
    if (!*rts) {
        *(q->first_receive ? &q->last_receive->next_unmatched : &q->first_receive) = m;
        q->last_receive = m;
    }
    drop_if_empty(c, q);
    return FERRY_OK;
}

ferry_status match_rts(communicator *c, peer *from, queued_packet *rts, message **m)
{
    const rts_header *header = &rts->body.rts;
    match_queue *q = find_or_add_queue(
        c, (match_queue){.rank = from->rank, .channel = header->channel, .tag = header->tag});
    if (!q || q->packets.count >= MAX_UNMATCHED_RTS)
        return FERRY_NO_MEMORY;
    *m = q->first_receive;
    if (*m)
        q->first_receive = (*m)->next_unmatched;
    else
        packet_list_add(&q->packets, rts);
    drop_if_empty(c, q);
    return FERRY_OK;
}

static int by_id(const void *a, const void *b)
{
    const message *x = a;
    const message *y = b;
    if (x->id != y->id)
        return COMPARE(x->id, y->id);
    return x->peer != y->peer ? COMPARE(x->peer, y->peer) : COMPARE(is_send(x), is_send(y));
}

ferry_status match_index(communicator *c, message *m)
{
    message **found = tsearch(m, &c->by_id, by_id);
    m->indexed = found && *found == m;
    if (found && !m->indexed)
        return fail(FERRY_RANK_FAILED, "it gave two messages one number");
    return found ? FERRY_OK : fail(FERRY_NO_MEMORY, "no memory for a message");
}

message *match_find(communicator *c, peer *from, bool sends, uint64_t id)
{
    static const step steps[] = {{.kind = STEP_RECEIVE}, {.kind = STEP_SEND}};
    message key; /* too large to clear for each packet, and by_id() reads only these */
    key.peer = from;
    key.step = &steps[sends];
    key.id = id;
    message **found = tfind(&key, &c->by_id, by_id);
    return found ? *found : NULL;
}

void match_forget(communicator *c, message *m)
{
    if (m->indexed)
        tdelete(m, &c->by_id, by_id);
    match_queue key =
        m->step->kind == STEP_RECEIVE && !m->id ? envelope_of(m) : (match_queue){.rank = -1};
    match_queue *q = key.rank < 0 ? NULL : find_queue(c, &key);
    message *before = NULL;
    for (message **at = q ? &q->first_receive : &before; *at;
         before = *at, at = &before->next_unmatched) {
        if (*at != m)
            continue;
        *at = m->next_unmatched;
        q->last_receive = q->last_receive == m ? before : q->last_receive;
        drop_if_empty(c, q);
        return;
    }
}

void match_close(communicator *c)
{
    while (c->unmatched) {
        match_queue *q = *(match_queue **)c->unmatched;
        while (q->packets.first) {
            queued_packet *rts = packet_list_take(&q->packets);
            direct_drop_local_buffer(&c->peers[q->rank], &rts->body.rts);
            free(rts);
        }
        q->first_receive = NULL;
        drop_if_empty(c, q);
    }
    while (c->by_id) /* those of transfers that never drained */
        tdelete(*(message **)c->by_id, &c->by_id, by_id);
}
