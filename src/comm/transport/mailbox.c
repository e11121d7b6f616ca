#include "comm/transport/mailbox.h"

#include <stdatomic.h>
#include <string.h>

enum { QUEUE_PACKETS = 128, CACHE_LINE = 128 };

typedef struct packet_queue {
    _Alignas(CACHE_LINE) _Atomic uint64_t written;
    _Alignas(CACHE_LINE) _Atomic uint64_t read;
    _Alignas(CACHE_LINE) packet packets[QUEUE_PACKETS];
} packet_queue;

typedef struct mailbox_memory {
    atomic_bool revoked;
    packet_queue queues[];
} mailbox_memory;

/*
 * Ranks of one process map a mailbox at different addresses, so ThreadSanitizer cannot see that a
 * packet orders what its sender did before. This tells it, through a key that both ends derive.
 */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
static uint64_t order_keys[1024];
#define TELL_SANITIZER(what, box, sender) \
    __tsan_##what(&order_keys[((size_t)(box)->memory.id * 31 + (sender)) % COUNT_OF(order_keys)])
#else
#define TELL_SANITIZER(what, box, sender) ((void)0)
#endif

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

static size_t slots_for(size_t payload_size)
{
    return 1 + divide_up(payload_size, sizeof(packet));
}

bool mailbox_put(mailbox *box, size_t sender, const packet *sent, const void *payload)
{
    packet_queue *q = &((mailbox_memory *)box->memory.data)->queues[sender];
    uint64_t written = atomic_load_explicit(&q->written, memory_order_relaxed);
    size_t size = sent->payload_size;
    if (written - atomic_load_explicit(&q->read, memory_order_acquire) >
        QUEUE_PACKETS - slots_for(size))
        return false;
    q->packets[written++ % QUEUE_PACKETS] = *sent;
    for (size_t at = 0; at < size; at += sizeof(packet))
        memcpy(&q->packets[written++ % QUEUE_PACKETS], (const char *)payload + at,
               min_size(sizeof(packet), size - at));
    TELL_SANITIZER(release, box, sender);
    atomic_store_explicit(&q->written, written, memory_order_release);
    return true;
}

bool mailbox_take(mailbox *box, size_t sender, packet *taken)
{
    packet_queue *q = &((mailbox_memory *)box->memory.data)->queues[sender];
    uint64_t read = atomic_load_explicit(&q->read, memory_order_relaxed);
    /* Counts further apart than the queue is long are garbage, which must not keep us reading. */
    if (atomic_load_explicit(&q->written, memory_order_acquire) - read - 1 >= QUEUE_PACKETS)
        return false;
    TELL_SANITIZER(acquire, box, sender);
    *taken = q->packets[read++ % QUEUE_PACKETS];
    if (taken->payload_size > MAX_EAGER) /* garbage: its reader will refuse the packet */
        taken->payload_size = 0;
    for (size_t at = 0, size = taken->payload_size; at < size; at += sizeof(packet))
        memcpy((char *)(taken + 1) + at, &q->packets[read++ % QUEUE_PACKETS],
               min_size(sizeof(packet), size - at));
    atomic_store_explicit(&q->read, read, memory_order_release);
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
