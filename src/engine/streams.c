#include "engine/streams.h"

ferry_status stream_resolve(engine *e, const ferry_stream *stream, const allocation *memory,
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

ferry_status transfer_resolve_streams(transfer *t, const ferry_stream *src, const ferry_stream *dst)
{
    TRY(stream_resolve(t->engine, src, t->desc.src, &t->deps[SIDE_SRC]));
    return stream_resolve(t->engine, dst, t->desc.dst, &t->deps[SIDE_DST]);
}
