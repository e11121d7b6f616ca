/*
 * The wire protocol. Packets have one size, and go in order through a mailbox or through UCX. Every
 * field is checked before use.
 *
 *     sender                            receiver
 *     RTS: size, tag, transports   -->  matches a receive, and chooses the transport
 *                                  <--  CTS: the transport; or REFUSE, if size or type differ
 *     START: chunking, ring        -->
 *     CHUNK n (shm only)           -->  the ring now holds n chunks; net sends the chunk itself
 *                                  <--  CREDIT n: n chunks are consumed, and their slots are free
 *
 * The CREDIT for the last chunk ends the send. Over ipc and local the receiver copies from the
 * sender's buffer after START, and the whole message counts as one chunk.
 *
 * A small message from host memory is eager: its bytes follow its RTS, and only the CREDIT comes
 * back. Within a collective not even that does.
 *
 * If the CTS asks for a check, the sender also sends a DIGEST of its buffer. After a mismatch on a
 * direct transport the receiver sends a second CTS in place of the last CREDIT, and the message
 * starts again through the host.
 *
 *     PROVE --> a test pattern      proves a direct transport, as a message on CHANNEL_PROOF
 *     IPC_CLOSE --> IPC_CLOSED      before the sender frees an exported buffer
 *     PING --> PONG                 the watchdog: is the peer alive, and whom does it wait for?
 *     ABORT                         fails the communicator, and names the rank at fault
 *     BYE --> BYE_ACK               an orderly disconnect
 */
#ifndef FERRY_COMM_PACKET_H
#define FERRY_COMM_PACKET_H

#include "backend/backend.h"
#include "engine/check.h"

/* One version covers the packets, the mailboxes, the bootstrap and the codec. */
enum { WIRE_VERSION = 2, SECRET_SIZE = 16 };

typedef enum packet_kind {
    PACKET_RTS = 1,
    PACKET_CTS,
    PACKET_REFUSE,
    PACKET_START,
    PACKET_CHUNK,
    PACKET_CREDIT,
    PACKET_DIGEST,
    PACKET_PROVE,     /* asks for a test pattern */
    PACKET_IPC_CLOSE, /* asks to close an import */
    PACKET_IPC_CLOSED,
    PACKET_PING,
    PACKET_PONG,
    PACKET_ABORT,
    PACKET_BYE,
    PACKET_BYE_ACK
} packet_kind;

/* Messages match only within a channel. */
typedef enum channel { CHANNEL_USER, CHANNEL_COLLECTIVE, CHANNEL_PROOF, CHANNEL_COUNT } channel;

enum {
    RTS_IPC_HANDLE = 1, /* `ipc` holds an IPC handle */
    RTS_LOCAL_BUFFER =
        2, /* `ipc.id` is the address of the sender's allocation, for a rank of its context */
    RTS_CAN_COMPRESS = 4,   /* the sender would compress */
    RTS_DEVICE_NET = 8,     /* the sender could hand UCX its device memory */
    RTS_MUST_COMPRESS = 16, /* compression is forced on */
    RTS_CODEC_GAINS = 32,   /* the sender's timings favour compression through a ring */
    RTS_EAGER = 64,         /* the payload follows the packet */
};

#define MAX_EAGER (16 * KIB)

/* What every rank must agree on for a collective. */
typedef struct signature {
    uint64_t count;
    uint64_t detail; /* the factor of a pre-multiplied sum, or a hash of uneven counts */
    uint8_t call, type, reduction;
    uint8_t number; /* of collectives that the rank has called before, modulo 256 */
    uint32_t root;
} signature;

typedef struct rts_header {
    uint64_t size;
    int64_t tag;
    uint64_t claim;
    uint32_t mean_run; /* of a region; 0 if the bytes are contiguous */
    uint32_t check;    /* the check_kind that the sender asks for, at least */
    float codec_rate;
    signature call;
    uint32_t channel, type, flags;
    uint32_t device; /* the sender's own number for it */
    char uuid[40];
    ipc_handle ipc;
    char obstacle[64]; /* why it offers neither of those two */
} rts_header;

enum { CTS_COMPRESSED = 1, CTS_DEVICE_NET = 2 };

typedef struct cts_header {
    uint64_t token; /* net: the tag of the first chunk */
    uint64_t max_chunk;
    uint32_t transport, flags;
    check_spec check;
    char reason[192];
} cts_header;

typedef struct chunking {
    uint64_t chunk_size, slot_count;
    uint64_t ring_serial, ring_size; /* shm */
    int32_t ring_id;
} chunking;

typedef struct packet {
    uint8_t secret[SECRET_SIZE];
    uint16_t version, kind;
    uint32_t from;
    uint32_t payload_size; /* of the bytes that follow the packet */
    uint64_t id;           /* of the message, as its sender numbers them */
    union {
        rts_header rts;
        cts_header cts;
        chunking start;
        uint64_t digest;
        struct {
            uint64_t count;     /* chunks written, or finished with */
            uint64_t wire_size; /* CHUNK: of the last */
        } chunks;
        struct {
            uint32_t device;
            uint64_t size;
        } prove;
        struct {
            int32_t rank; /* PONG: who holds the sender up, or -1. ABORT: who is at fault */
            char text[220];
        } blame;
    };
} packet;

#endif
