/* A rank's end of a communicator, as the public functions see it. Safe from many threads. */
#ifndef FERRY_COMM_COMM_H
#define FERRY_COMM_COMM_H

#include <gpuferry/comm.h>

#include "comm/packet.h"
#include "engine/transfer.h"

typedef struct communicator communicator;

/* What the communicator needs of the layers above it. Its allocations are all of buffers. */
typedef struct comm_services {
    void *context;
    /* Plans a copy within this process, without waiting. */
    ferry_status (*plan)(void *context, const copy_desc *desc, plan *out);
    /* FERRY_OK once `peer` is proven both ways; FERRY_TIMEOUT while that is pending. */
    ferry_status (*prove_peers)(void *context, endpoint *ours, const char *their_uuid);
    ferry_status (*allocate)(void *context, endpoint *at, size_t size, const allocation **out);
    void (*release)(const allocation *memory);
    void (*hold)(const allocation *memory);
    void (*drop)(const allocation *memory);
    /* Whether its owner has released the buffer. */
    bool (*released)(const allocation *memory);
    /* Stands in for the other rank's memory in a job. */
    const allocation *remote;
} comm_services;

typedef struct comm_spec {
    engine *engine;
    comm_services services;
    uint64_t context_id; /* equal for ranks that share a context */
    int rank, size;
    ferry_allgather *allgather;
    void *argument;
    const device *device; /* or NULL */
    uint32_t timeout_ms;
    ferry_transport transport;
    /* This rank cannot take part, and tells the others so instead of leaving them waiting. */
    const char *problem;
} comm_spec;

/* NULL for a number that names none. */
const char *transport_name(ferry_transport which);

/* The progress thread must run. */
ferry_status comm_create(const comm_spec *spec, communicator **out);

/* Fails what is pending and takes leave of the peers. Operations may still be waited for. */
void comm_close(communicator *c);
void comm_destroy(communicator *c);

void comm_abort(communicator *c, const char *reason);
void comm_describe_peer(communicator *c, int rank, ferry_peer_info *out);

/* The ranks in the order in which rings pass through them. */
const int *comm_ring(const communicator *c);

/* One message of an operation. */
typedef struct step {
    size_t round; /* it starts when all the steps of earlier rounds have ended */
    bool sends;
    int peer;
    copy_desc desc;     /* the other rank's side is `elsewhere` */
    reduction reducing; /* of a receive; its operand is NULL if there is none */
} step;

typedef struct operation operation;

/* A call: one message, or the rounds of a collective. The caller keeps it until on_drained. */
struct operation {
    const step *steps; /* by rising round */
    size_t step_count;
    channel channel;
    int64_t tag;
    signature call;
    ferry_type type;
    ferry_compression compression; /* OFF unless the codec is proven and loaded */
    stream_dep dep;                /* its lane's edge is signalled; given back once passed */
    /* No message of it touches memory any more. Called with the communicator locked; sets `ended`.
     */
    void (*on_drained)(operation *op);

    /* The communicator's own. */
    atomic_bool ended;
    ferry_status status;
    char message[ERROR_TEXT_SIZE];
    size_t next_step, live;
    uint64_t wire_bytes;
    operation *next;
};

/* Collectives run one after another; messages start at once. `attended`: a wait follows at once. */
void comm_start(communicator *c, operation *op, bool attended);

/* Drives the communicator until `op` has ended, and gives its status; or FERRY_TIMEOUT. */
ferry_status comm_wait(communicator *c, operation *op, int64_t deadline);

#endif
