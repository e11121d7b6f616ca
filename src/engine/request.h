/* A request: one transfer, which keeps its buffers and its context alive. */
#ifndef FERRY_ENGINE_REQUEST_H
#define FERRY_ENGINE_REQUEST_H

#include "engine/buffer.h"
#include "engine/transfer.h"

struct ferry_request {
    handle header;
    atomic_size_t refcount; /* the caller and the progress thread */
    int64_t started_at;
    ferry_report planned, report; /* the second is written as the transfer ends */
    ferry_report *report_to;      /* the caller's, for a blocking copy */
    bool tries_codec;             /* by the planner's choice, not the caller's */
    transfer transfer;
};

/*
 * Takes over the descriptor, even on failure, and holds its buffers until the transfer has drained.
 * The caller then gives the transfer its streams, plan and stages, and runs, launches or abandons
 * it.
 */
ferry_status request_create(copy_desc *desc, ferry_request **out);
/* Ends and drops a request that will not run. */
void request_abandon(ferry_request *request);
void request_drop(ferry_request *request);

/* Runs it on this thread, to its end. */
ferry_status request_run(ferry_request *request);
/* Runs it until the caller's streams are ordered, and leaves the rest to the progress thread. */
void request_launch(ferry_request *request);

ferry_status request_test(ferry_request *request, bool *done);
ferry_report request_report(ferry_request *request);

#endif
