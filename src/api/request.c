#include "api/request.h"

#include <stdlib.h>

#include "api/choose.h"
#include "api/summary.h"
#include "base/clock.h"
#include "engine/progress.h"
#include "route/route.h"

static ferry_request *request_of(transfer *t)
{
    return (ferry_request *)((char *)t - offsetof(ferry_request, transfer));
}

static void note_end(transfer *t)
{
    ferry_request *request = request_of(t);
    ferry_context *context = request->header.context;
    request->report.seconds = (double)(clock_ns() - request->started_at) / NS_PER_S;
    request->report.wire_bytes = t->work.size;
    request->report.chunk_size = t->chunk_size;
    if (t->status != FERRY_OK)
        log_line(context->engine->config.log, LOG_SUMMARY, "%s", t->message);
    else if (context->summary && t->work.size > 0)
        summary_add(context->summary, t->work.dst->endpoint->device, t->work.src->endpoint->device,
                    &request->report);
}

static void let_go(transfer *t)
{
    ferry_request *request = request_of(t);
    buffer_drop(request->dst);
    buffer_drop(request->src);
}

void request_drop(ferry_request *request)
{
    if (--request->holders > 0)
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

static ferry_status resolve_stream(engine *e, const ferry_stream *stream, const allocation *memory,
                                   stream_order *out)
{
    if (stream->api == FERRY_API_NONE)
        return FERRY_OK;
    const backend *ops = backend_of(stream->api);
    endpoint *near = on_host(memory) ? NULL : memory->endpoint;
    if (near && near->backend != ops)
        return fail(FERRY_INVALID, "a buffer on %s cannot be ordered against a %s stream",
                    near->device->name, ops->prefix);
    owner whose;
    bool capturing;
    TRY(ops->stream_inspect(stream->handle, near, &whose, &capturing));
    if (capturing)
        return fail(FERRY_UNSUPPORTED,
                    "the stream is being captured into a graph, which takes a prepared transfer");
    out->stream = stream->handle;
    if (!near || near->native != whose.native_context ||
        near->device->native != whose.native_device)
        return endpoint_acquire_for(e, stream->api, &whose, &out->endpoint);
    endpoint_hold(near);
    out->endpoint = near;
    return FERRY_OK;
}

static ferry_status set_up(ferry_request *request, const job *work,
                           const ferry_copy_options *options)
{
    ferry_context *context = request->header.context;
    transfer *t = &request->transfer;
    transfer_init(t, context->engine, work, &(plan){0});
    TRY(resolve_stream(context->engine, &options->src_stream, work->src, &t->orders[SIDE_SRC]));
    TRY(resolve_stream(context->engine, &options->dst_stream, work->dst, &t->orders[SIDE_DST]));
    TRY(choose_plan(context, work, options, &t->chosen));
    route_of(t->chosen.way)->build(t);
    t->on_end = note_end;
    t->on_drained = let_go;
    t->in_flight = &context->calls;
    request->report = (ferry_report){.bytes = work->size, .route = method_route(t->chosen.way)};
    return FERRY_OK;
}

ferry_status request_create(ferry_buffer *dst, ferry_buffer *src, const job *work,
                            const ferry_copy_options *options, ferry_request **out)
{
    ferry_context *context = dst->header.context;
    TRY(context_begin_call(context));
    ferry_request *request = malloc(sizeof *request);
    if (!request) {
        context_end_call(context);
        return fail(FERRY_NO_MEMORY, "no memory for a request");
    }
    request->header = handle_new(HANDLE_REQUEST, context);
    request->holders = 1;
    request->dst = dst;
    request->src = src;
    request->started_at = clock_ns();
    context_hold(context);
    buffer_hold(dst);
    buffer_hold(src);

    ferry_status status = set_up(request, work, options);
    if (status != FERRY_OK) {
        transfer_abandon(&request->transfer);
        let_go(&request->transfer);
        context_end_call(context);
        request_drop(request);
        return status;
    }
    *out = request;
    return FERRY_OK;
}

static void hand_over(ferry_request *request)
{
    request->holders++;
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
    transfer *t = &request->transfer;
    transfer_begin(t);
    for (size_t i = 0; i < MOST_SLOTS && t->state < TRANSFER_ENQUEUED && transfer_advance(t); i++) {
    }
    for (backoff pause = {0}; !transfer_try_ordering(t);) {
        if (transfer_advance(t))
            pause = (backoff){0};
        else
            backoff_pause(&pause);
    }
    if (t->state != TRANSFER_DRAINED)
        hand_over(request);
}

ferry_status ferry_request_wait(ferry_request *request, int64_t timeout_ms)
{
    TRY(handle_check(request, HANDLE_REQUEST, "the request"));
    return transfer_wait(&request->transfer, clock_deadline(timeout_ms));
}

ferry_status ferry_request_test(ferry_request *request, bool *done)
{
    TRY(handle_check(request, HANDLE_REQUEST, "the request"));
    TRY(check_given(done, "the place for the answer"));
    if (request->transfer.state != TRANSFER_WAITING) /* admission may pin memory, which is slow */
        transfer_advance(&request->transfer);
    *done = transfer_ended(&request->transfer);
    return *done ? transfer_result(&request->transfer) : FERRY_OK;
}

ferry_status ferry_request_report(ferry_request *request, ferry_report *report)
{
    TRY(handle_check(request, HANDLE_REQUEST, "the request"));
    ferry_report known = {.bytes = request->report.bytes, .route = request->report.route};
    if (transfer_ended(&request->transfer))
        known = request->report;
    return write_result(report, &known, sizeof known, "ferry_report");
}

void ferry_request_release(ferry_request *request)
{
    if (!request || handle_check(request, HANDLE_REQUEST, "the request") != FERRY_OK)
        return;
    request->header.kind = 0;
    request_drop(request);
}
