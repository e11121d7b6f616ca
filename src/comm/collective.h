/* Collectives: binding a schedule to the caller's buffers, and running it as one call. */
#ifndef FERRY_COMM_COLLECTIVE_H
#define FERRY_COMM_COLLECTIVE_H

#include "comm/comm.h"
#include "comm/schedule.h"

typedef struct buffer_range {
    ferry_buffer *buffer; /* NULL where the call has none on this rank */
    size_t offset, size;
} buffer_range;

typedef struct collective_args {
    ferry_comm *ranks;
    collective kind;
    buffer_range result, input;
    size_t count;
    ferry_type type;
    ferry_reduction reduction;
    int root;
    unsigned number;
    bool in_place;
    /* The device cannot reduce these buffers, so the host does it on copies of them. */
    bool on_host;
} collective_args;

static inline bool collective_reduces(const collective_args *args)
{
    return args->kind == COLLECTIVE_REDUCE || args->kind == COLLECTIVE_ALL_REDUCE ||
           args->kind == COLLECTIVE_REDUCE_SCATTER;
}

static inline const allocation *range_memory(const buffer_range *e)
{
    return &e->buffer->memory.view;
}

/* Numbers the next collective. Call it also for one that is then refused. */
unsigned collective_next_number(communicator *c);

/* The arguments have been checked. */
ferry_status collective_run(collective_args *args, const ferry_message_options *options,
                            ferry_request **request);

#endif
