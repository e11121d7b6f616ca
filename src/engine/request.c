#include "engine/request.h"

#include <stdlib.h>

#include "base/clock.h"
#include "comm/call.h"
#include "engine/progress.h"
#include "engine/streams.h"
#include "route/route.h"
#include "select/select.h"

/* What did not shrink seldom does the next time, and plain copies are tuned a little better. */
enum { CODEC_BACKOFF_COPIES = 7 };

static ferry_request *request_of(transfer *t)
{
    return (ferry_request *)((char *)t - offsetof(ferry_request, transfer));
}

static void note_end(transfer *t)
{
    ferry_request *request = request_of(t);
    run_note_end(request->header.context, t, request->started_at, &request->report);
    if (request->tries_codec && t->saved_bytes < t->desc.size / 32)
        request->load.src->codec_backoff = CODEC_BACKOFF_COPIES;
}

static void release_buffers(transfer *t)
{
    copy_desc_drop(&request_of(t)->load);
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

static ferry_status set_up(ferry_request *request, const ferry_copy_options *given)
{
    ferry_context *context = request->header.context;
    transfer *t = &request->transfer;
    ferry_copy_options options;
    TRY(read_copy_options(given, &options));
    TRY(run_check_streams(&t->desc, &options));
    TRY(run_resolve_streams(t, &options.src_stream, &options.dst_stream));
    if (t->deps[SIDE_SRC].capturing || t->deps[SIDE_DST].capturing)
        return fail(FERRY_UNSUPPORTED,
                    "the stream is being captured into a graph, which takes a prepared transfer");
    if (options.compression == FERRY_COMPRESS_AUTO && plan_can_compress(options.type) &&
        request->load.src->codec_backoff > 0) {
        request->load.src->codec_backoff--;
        options.compression = FERRY_COMPRESS_OFF;
    }
    TRY(choose_plan(context, &t->desc, &options, WAIT_IF_FORCED, &t->chosen));
    request->tries_codec =
        t->chosen.protocol == PROTOCOL_COMPRESSED && options.compression == FERRY_COMPRESS_AUTO;
    route_build(t);
    t->on_end = note_end;
    t->on_drained = release_buffers;
    t->in_flight = &context->calls;
    request->report = run_report_of(t);
    request->report_to = options.report;
    return FERRY_OK;
}

ferry_status request_create(cargo *load, const ferry_copy_options *options, ferry_request **out)
{
    ferry_context *context = load->dst->header.context;
    ferry_request *request = malloc(sizeof *request);
    ferry_status status =
        request ? context_begin_call(context) : fail(FERRY_NO_MEMORY, "no memory for a request");
    if (status != FERRY_OK) {
        free(request);
        copy_desc_free(load);
        return status;
    }
    request->header = handle_new(HANDLE_REQUEST, context);
    atomic_init(&request->refcount, 1);
    request->load = *load;
    request->started_at = clock_ns();
    context_hold(context);
    copy_desc_hold(load);
    transfer_init(&request->transfer, context->engine, &load->desc, &(plan){0});

    status = set_up(request, options);
    if (status != FERRY_OK) {
        transfer_abandon(&request->transfer);
        release_buffers(&request->transfer);
        context_end_call(context);
        request_drop(request);
        return status;
    }
    *out = request;
    return FERRY_OK;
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

ferry_status ferry_request_wait(ferry_request *request, int64_t timeout_ms)
{
    if (is_call(request))
        return call_wait((call *)request, clock_deadline(timeout_ms));
    TRY(handle_check(request, HANDLE_REQUEST, "the request"));
    return transfer_wait(&request->transfer, clock_deadline(timeout_ms));
}

ferry_status ferry_request_test(ferry_request *request, bool *done)
{
    if (is_call(request))
        return call_test((call *)request, done);
    TRY(handle_check(request, HANDLE_REQUEST, "the request"));
    TRY(check_given(done, "the place for the answer"));
    if (request->transfer.state != TRANSFER_WAITING) /* admission may pin memory, which is slow */
        transfer_advance(&request->transfer);
    *done = transfer_ended(&request->transfer);
    return *done ? transfer_result(&request->transfer) : FERRY_OK;
}

ferry_status ferry_request_report(ferry_request *request, ferry_report *report)
{
    if (is_call(request))
        return call_report((call *)request, report);
    TRY(handle_check(request, HANDLE_REQUEST, "the request"));
    ferry_report known = {.bytes = request->report.bytes,
                          .route = request->report.route,
                          .compressed = request->report.compressed};
    if (transfer_ended(&request->transfer))
        known = request->report;
    return write_result(report, &known, sizeof known, "ferry_report");
}

void ferry_request_release(ferry_request *request)
{
    if (is_call(request)) {
        call_release((call *)request);
        return;
    }
    if (!request || handle_check(request, HANDLE_REQUEST, "the request") != FERRY_OK)
        return;
    request->header.kind = 0;
    request_drop(request);
}
