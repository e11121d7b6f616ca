/* Packets between the ranks of a node: each has a segment with one queue for every sender. */
#ifndef FERRY_COMM_TRANSPORT_MAILBOX_H
#define FERRY_COMM_TRANSPORT_MAILBOX_H

#include "base/segment.h"
#include "comm/packet.h"

typedef struct mailbox {
    segment memory;
    size_t senders;
} mailbox;

ferry_status mailbox_create(size_t senders, mailbox *out);
ferry_status mailbox_attach(int id, size_t senders, mailbox *out);

/*
 * A packet's payload takes the slots after it. `taken` needs room for MAX_EAGER bytes after it.
 * Each is false if the queue is full, or empty. One thread at a time for each end of a queue.
 */
bool mailbox_put(mailbox *box, size_t sender, const packet *sent, const void *payload);
bool mailbox_take(mailbox *box, size_t sender, packet *taken);

/*
 * Marks that the mailbox's owner has failed, so that its exported buffers may have been
 * overwritten.
 */
void mailbox_revoke(mailbox *box);
bool mailbox_revoked(const mailbox *box);

#endif
