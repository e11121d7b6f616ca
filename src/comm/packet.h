/*
 * What ranks tell each other. A message goes: OFFER, then ACCEPT or REFUSE, then START, then its
 * chunks, and ends with the CREDIT for the last. Everything in a packet is checked before use.
 */
#ifndef FERRY_COMM_PACKET_H
#define FERRY_COMM_PACKET_H

#include "backend/backend.h"

/* Of the packets, the mailboxes, the bootstrap and the codec together. */
enum { WIRE_VERSION = 1, SECRET_SIZE = 16 };

typedef enum packet_kind {
    PACKET_OFFER = 1,
    PACKET_ACCEPT,
    PACKET_REFUSE,
    PACKET_START,
    PACKET_CHUNK,
    PACKET_CREDIT,
    PACKET_PROVE,  /* asks for a test pattern */
    PACKET_FORGET, /* asks to close an import */
    PACKET_FORGOTTEN,
    PACKET_PING,
    PACKET_PONG,
    PACKET_ABORT,
    PACKET_BYE,
    PACKET_FAREWELL
} packet_kind;

/* Messages match only within a channel. */
typedef enum channel { CHANNEL_USER, CHANNEL_COLLECTIVE, CHANNEL_PROOF, CHANNEL_COUNT } channel;

enum {
    OFFER_LENDS = 1,      /* `lent` is an IPC handle */
    OFFER_POINTS = 2,     /* `lent.id` is the address of a loan, for a rank of the same context */
    OFFER_CODES = 4,      /* the sender would compress */
    OFFER_DEVICE_NET = 8, /* it could hand UCX its device memory */
    OFFER_MUST_CODE = 16, /* it would compress even where that gains nothing */
};

/* What every rank must agree on for a collective. */
typedef struct signature {
    uint64_t count;
    uint8_t call, type, reduction;
    uint8_t number; /* of collectives that the rank has called before, modulo 256 */
    uint32_t root;
} signature;

typedef struct offer {
    uint64_t size;
    int64_t tag;
    signature call;
    uint32_t channel, type, flags;
    uint32_t device; /* the sender's own number for it */
    char uuid[40];
    shared_memory lent;
    char obstacle[64]; /* why it lends nothing */
} offer;

enum { ACCEPT_CODED = 1, ACCEPT_DEVICE_NET = 2 };

typedef struct acceptance {
    uint64_t token; /* net: the tag of the first chunk */
    uint64_t largest_chunk;
    uint32_t transport, flags;
    char reason[192];
} acceptance;

typedef struct geometry {
    uint64_t chunk_size, slot_count;
    uint64_t ring_serial, ring_size; /* shm */
    int32_t ring_id;
} geometry;

typedef struct packet {
    uint8_t secret[SECRET_SIZE];
    uint16_t version, kind;
    uint32_t from;
    uint64_t id; /* of the message, as its sender numbers them */
    union {
        offer offer;
        acceptance accept;
        geometry start;
        struct {
            uint64_t count;     /* chunks written, or finished with */
            uint64_t wire_size; /* CHUNK: of the last */
        } chunks;
        struct {
            uint32_t device;
        } prove;
        struct {
            int32_t rank; /* PONG: who holds the sender up, or -1. ABORT: who is at fault */
            char text[220];
        } blame;
    };
} packet;

#endif
