#include "comm/transport/mailbox.h"

#include <stdatomic.h>

enum { QUEUE_PACKETS = 32, CACHE_LINE = 128 };

typedef struct packet_queue {
    _Alignas(CACHE_LINE) _Atomic uint64_t written;
    _Alignas(CACHE_LINE) _Atomic uint64_t read;
    _Alignas(CACHE_LINE) packet packets[QUEUE_PACKETS];
} packet_queue;

typedef struct mailbox_memory {
    atomic_bool revoked;
    packet_queue queues[];
} mailbox_memory;

static size_t size_for(size_t senders)
{
    return sizeof(mailbox_memory) + senders * sizeof(packet_queue);
}

ferry_status mailbox_create(size_t senders, mailbox *out)
{
    out->senders = senders;
    return segment_create(size_for(senders), &out->memory);
}

ferry_status mailbox_attach(int id, size_t senders, mailbox *out)
{
    out->senders = senders;
    return segment_attach(id, size_for(senders), &out->memory);
}

bool mailbox_put(mailbox *box, size_t sender, const packet *sent)
{
    packet_queue *q = &((mailbox_memory *)box->memory.data)->queues[sender];
    uint64_t written = atomic_load_explicit(&q->written, memory_order_relaxed);
    if (written - atomic_load_explicit(&q->read, memory_order_acquire) >= QUEUE_PACKETS)
        return false;
    q->packets[written % QUEUE_PACKETS] = *sent;
    atomic_store_explicit(&q->written, written + 1, memory_order_release);
    return true;
}

bool mailbox_take(mailbox *box, size_t sender, packet *taken)
{
    packet_queue *q = &((mailbox_memory *)box->memory.data)->queues[sender];
    uint64_t read = atomic_load_explicit(&q->read, memory_order_relaxed);
    /* Counts further apart than the queue is long are garbage, which must not keep us reading. */
    if (atomic_load_explicit(&q->written, memory_order_acquire) - read - 1 >= QUEUE_PACKETS)
        return false;
    *taken = q->packets[read % QUEUE_PACKETS];
    atomic_store_explicit(&q->read, read + 1, memory_order_release);
    return true;
}

void mailbox_revoke(mailbox *box)
{
    ((mailbox_memory *)box->memory.data)->revoked = true;
}

bool mailbox_revoked(const mailbox *box)
{
    return ((mailbox_memory *)box->memory.data)->revoked;
}
