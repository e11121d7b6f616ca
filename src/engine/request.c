#include "engine/request.h"

#include <stdlib.h>

#include "base/clock.h"
#include "engine/progress.h"
#include "engine/report.h"

/* A buffer whose bytes did not compress seldom does the next time, so this many copies from it skip
 * the codec. */
enum { CODEC_BACKOFF_COPIES = 7 };

static ferry_request *request_of(transfer *t)
{
    return (ferry_request *)((char *)t - offsetof(ferry_request, transfer));
}

static void note_end(transfer *t)
{
    ferry_request *request = request_of(t);
    report_at_end(request->header.context, t, request->started_at, &request->report);
    if (request->tries_codec && t->saved_bytes < t->desc.size / 32)
        buffer_of(t->desc.src)->codec_backoff = CODEC_BACKOFF_COPIES;
}

static void release_buffers(transfer *t)
{
    copy_desc_drop(&t->desc);
}

void request_drop(ferry_request *request)
{
    if (--request->refcount > 0)
        return;
    ferry_context *context = request->header.context;
    transfer_destroy(&request->transfer);
    free(request);
    context_drop(context);
}

static void forget(transfer *t)
{
    request_drop(request_of(t));
}

ferry_status request_create(copy_desc *desc, ferry_request **out)
{
    ferry_context *context = buffer_of(desc->dst)->header.context;
    ferry_request *request = malloc(sizeof *request);
    ferry_status status =
        request ? context_begin_call(context) : fail(FERRY_NO_MEMORY, "no memory for a request");
    if (status != FERRY_OK) {
        free(request);
        copy_desc_free(desc);
        return status;
    }
    request->header = handle_new(HANDLE_REQUEST, context);
    atomic_init(&request->refcount, 1);
    request->started_at = clock_ns();
    context_hold(context);
    copy_desc_hold(desc);
    transfer *t = &request->transfer;
    transfer_init(t, context->engine, desc, &(plan){0});
    t->on_end = note_end;
    t->on_drained = release_buffers;
    t->in_flight = &context->calls;
    *out = request;
    return FERRY_OK;
}

void request_abandon(ferry_request *request)
{
    transfer_abandon(&request->transfer);
    release_buffers(&request->transfer);
    context_end_call(request->header.context);
    request_drop(request);
}

static void hand_over(ferry_request *request)
{
    request->refcount++;
    progress_adopt(request->transfer.engine->background, &request->transfer, forget);
}

ferry_status request_run(ferry_request *request)
{
    transfer *t = &request->transfer;
    transfer_begin(t);
    transfer_wait(t, NO_DEADLINE);
    if (t->state == TRANSFER_STUCK) {
        progress_start(t->engine->background);
        hand_over(request);
    }
    return transfer_result(t);
}

void request_launch(ferry_request *request)
{
    transfers_launch(&request->transfer, 1);
    if (request->transfer.state != TRANSFER_DRAINED)
        hand_over(request);
}

ferry_status request_test(ferry_request *request, bool *done)
{
    if (request->transfer.state != TRANSFER_WAITING) /* admission may pin memory, which is slow */
        transfer_advance(&request->transfer);
    *done = transfer_ended(&request->transfer);
    return *done ? transfer_result(&request->transfer) : FERRY_OK;
}

ferry_report request_report(ferry_request *request)
{
    return transfer_ended(&request->transfer) ? request->report : request->planned;
}
