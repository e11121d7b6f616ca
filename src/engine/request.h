/* A request: a transfer together with the handles that it keeps alive. */
#ifndef FERRY_ENGINE_REQUEST_H
#define FERRY_ENGINE_REQUEST_H

#include "layout/copy_desc.h"

struct ferry_request {
    handle header;
    atomic_size_t refcount;
    cargo load; /* held until the transfer has drained */
    int64_t started_at;
    ferry_report report;
    ferry_report *report_to;
    bool tries_codec; /* by the planner's choice */
    transfer transfer;
};

/* Takes over the cargo, even on failure. On success the caller holds the request, and runs it. */
ferry_status request_create(cargo *load, const ferry_copy_options *options, ferry_request **out);
void request_drop(ferry_request *request);

/* Runs it on this thread, to its end. */
ferry_status request_run(ferry_request *request);

/* Runs it until the caller's streams are ordered, and leaves the rest to the progress thread. */
void request_launch(ferry_request *request);

#endif
