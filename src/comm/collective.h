/* Collectives: binding a schedule to the caller's buffers, and running it as one call. */
#ifndef FERRY_COMM_COLLECTIVE_H
#define FERRY_COMM_COLLECTIVE_H

#include "comm/comm.h"

typedef struct buffer_range {
    ferry_buffer *buffer; /* NULL where the call has none on this rank */
    size_t offset, size;  /* for uneven parts, the sum of their sizes */
} buffer_range;

typedef struct collective_args {
    ferry_comm *ranks;
    /* Which call, its count and its root. collective_run() sets the ring. */
    schedule_spec spec;
    const int *members; /* if only some ranks take part: each one's rank in `ranks` */
    buffer_range result, input;
    ferry_type type;
    ferry_reduction reduction;
    unsigned number;
} collective_args;

static inline const allocation *range_memory(const buffer_range *range)
{
    return &range->buffer->memory.view;
}

/* Numbers the next collective. Call it also for one that is then refused. */
unsigned collective_next_number(communicator *c);

/* What the ranks must agree on. */
signature collective_signature(const collective_args *args, const ferry_message_options *options);

/* The arguments have been checked. */
ferry_status collective_run(collective_args *args, const ferry_message_options *options,
                            ferry_request **request);

/* Every rank calls it, and it blocks. `spec` has the new communicator's options. */
ferry_status comm_split(communicator *c, int color, int key, comm_spec *spec, communicator **out);

#endif
