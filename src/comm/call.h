/* A call on a communicator: a message or a collective, with what it keeps alive.
 */
#ifndef FERRY_COMM_CALL_H
#define FERRY_COMM_CALL_H

#include "comm/comm.h"

/* The destination and the source, then scratch. */
enum { CALLERS_BUFFERS = 2, CALL_BUFFERS = 3 };

/* Handed out as a ferry_request. */
typedef struct call {
    handle header;
    atomic_size_t refcount;
    ferry_comm *ranks;
    ferry_message_options options;
    ferry_buffer *buffers[CALL_BUFFERS]; /* held; any may be NULL */
    copy_desc desc;                      /* a message's, for its layout */
    int64_t started_at;
    ferry_report report;
    struct call *next_in_group;
    operation op;
    step steps[];
} call;

ferry_status call_create(ferry_comm *ranks, const ferry_message_options *options, size_t step_count,
                         call **out);
void call_hold_buffer(call *self, size_t index, ferry_buffer *buffer);

/* Starts it, waits if it should, and hands it out. Takes over the call, also when it fails. */
ferry_status call_run(call *self, ferry_request **request);

/* Runs a send, a receive, or one of each without layouts. Takes over the first one's layout. */
ferry_status call_messages(ferry_comm *ranks, step *steps, size_t count,
                           const ferry_message_options *options, ferry_request **request);

/* Between these, this thread's calls only start. The outermost end waits for them. */
void call_group_start(void);
ferry_status call_group_end(void);

ferry_status call_wait(call *self, int64_t deadline);
ferry_status call_test(call *self, bool *done);
ferry_report call_report(call *self);
void call_drop(call *self);

#endif
