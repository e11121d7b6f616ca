#include "engine/streams.h"

#include "base/clock.h"
#include "engine/summary.h"
#include "route/route.h"

static ferry_status check_api(const ferry_stream *stream, const allocation *memory)
{
    if (stream->api == FERRY_API_NONE || on_host(memory) ||
        stream->api == memory->endpoint->backend->api)
        return FERRY_OK;
    return fail(FERRY_INVALID, "a buffer on %s cannot be ordered against a %s stream",
                memory->endpoint->device->name, backend_of(stream->api)->prefix);
}

ferry_status run_check_streams(const copy_desc *desc, const ferry_copy_options *options)
{
    TRY(check_api(&options->src_stream, desc->src));
    return check_api(&options->dst_stream, desc->dst);
}

ferry_status run_resolve_stream(engine *e, const ferry_stream *stream, const allocation *memory,
                                stream_dep *out)
{
    if (stream->api == FERRY_API_NONE)
        return FERRY_OK;
    const backend *ops = backend_of(stream->api);
    endpoint *near = memory->endpoint->backend == ops ? memory->endpoint : NULL;
    owner whose;
    TRY(ops->stream_inspect(stream->handle, near, &whose, &out->capturing));
    out->stream = stream->handle;
    if (!near || near->native != whose.native_context ||
        near->device->native != whose.native_device)
        return endpoint_acquire_for(e, stream->api, &whose, &out->endpoint);
    endpoint_hold(near);
    out->endpoint = near;
    return FERRY_OK;
}

ferry_status run_resolve_streams(transfer *t, const ferry_stream *src, const ferry_stream *dst)
{
    TRY(run_resolve_stream(t->engine, src, t->desc.src, &t->deps[SIDE_SRC]));
    return run_resolve_stream(t->engine, dst, t->desc.dst, &t->deps[SIDE_DST]);
}

ferry_report run_report_of(const transfer *t)
{
    return (ferry_report){.bytes = t->desc.size,
                          .route = protocol_route(t->chosen.protocol),
                          .compressed = t->chosen.protocol == PROTOCOL_COMPRESSED};
}

void run_note_end(ferry_context *context, const transfer *t, int64_t started_at,
                  ferry_report *report)
{
    report->seconds = (double)(clock_ns() - started_at) / NS_PER_S;
    report->wire_bytes = t->desc.size - t->saved_bytes;
    report->chunk_size = t->chunk_size;
    if (t->status != FERRY_OK)
        log_line(context->engine->config.log, LOG_SUMMARY, "%s", t->message);
    else if (context->summary && t->desc.size > 0)
        summary_add(context->summary, t->desc.dst->endpoint->device, t->desc.src->endpoint->device,
                    report);
}
