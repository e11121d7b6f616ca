/* A communicator's handle, and a call on it: a message or a collective, with what it keeps alive.
 */
#ifndef FERRY_COMM_CALL_H
#define FERRY_COMM_CALL_H

#include "comm/comm.h"
#include "layout/copy_desc.h"

struct ferry_comm {
    handle header;
    atomic_size_t refcount;
    communicator *inner;
    int rank, size;
    /* Refused ones count too, or a rank that went on would pair its next with the others' last. */
    atomic_uint collectives_called;
    ferry_buffer remote; /* the other rank's side of a cargo */
    pthread_mutex_t scratch_lock;
    ferry_buffer *scratch; /* collectives run one at a time, so they share it */
};

void comm_handle_drop(ferry_comm *ranks);

/* The destination and the source, then scratch. */
enum { CALLERS_BUFFERS = 2, CALL_BUFFERS = 3 };

/* Handed out as a ferry_request. */
typedef struct call {
    handle header;
    atomic_size_t refcount;
    ferry_comm *ranks;
    ferry_message_options options;
    ferry_buffer *buffers[CALL_BUFFERS]; /* held; any may be NULL */
    cargo load;                          /* a message's, for its OLDLAYOUT */
    int64_t started_at;
    ferry_report report;
    struct call *next_in_group;
    operation op;
    step steps[];
} call;

/* Checks the communicator, and reads the options. */
ferry_status call_check(ferry_comm *ranks, const ferry_message_options *given,
                        ferry_message_options *known);
ferry_status call_check_buffer(const ferry_comm *ranks, const ferry_buffer *buffer,
                               const char *role);
ferry_status call_check_rank(const ferry_comm *ranks, int rank, const char *role);

ferry_status call_create(ferry_comm *ranks, const ferry_message_options *options, size_t step_count,
                         call **out);
void call_hold_buffer(call *self, size_t index, ferry_buffer *buffer);

/* Starts it, waits if it should, and hands it out. Takes over the call, also when it fails. */
ferry_status call_run(call *self, ferry_request **request);

bool is_call(const ferry_request *request);
ferry_status call_wait(call *self, int64_t deadline);
ferry_status call_test(call *self, bool *done);
ferry_status call_report(call *self, ferry_report *report);
void call_release(call *self);

#endif
