/* `peer`: the source's copy engine writes straight into the other GPU. */
#include "route/route.h"

static const char *obstacle(const allocation *dst, const allocation *src)
{
    const backend *ops = src->endpoint->backend;
    if (on_host(src) || on_host(dst))
        return "one side is host memory";
    if (ops != dst->endpoint->backend)
        return "the buffers belong to different APIs";
    return ops->peer_obstacle(src->endpoint, dst);
}

static ferry_status connect_pair(const allocation *dst, const allocation *src)
{
    return src->endpoint->backend->peer_connect(src->endpoint, dst);
}

/* With broken access left on, the application's own peer copies would be corrupted too. */
static void abandon(const allocation *dst, const allocation *src)
{
    src->endpoint->backend->peer_disconnect(src->endpoint, dst->endpoint);
}

static ferry_status push(transfer *t, stage *self, const chunk *piece)
{
    return self->endpoint->backend->peer_copy(self->pooled->queue, chunk_destination(t, piece),
                                              chunk_source(t, piece), piece->size);
}

static void build(transfer *t)
{
    transfer_add_stage(t, t->desc.src->endpoint, QUEUE_OUT, push);
}

const route peer_route = {
    .obstacle = obstacle, .open = connect_pair, .abandon = abandon, .build = build};
