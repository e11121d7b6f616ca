/*
 * `migrate` and `migrate-implicit`: the driver moves a scratch buffer between two devices of one
 * context. Migrating the caller's own buffer would move all of it, and away from its device.
 */
#include "route/route.h"

static const char *obstacle(const allocation *dst, const allocation *src)
{
    const endpoint *from = src->endpoint;
    const endpoint *to = dst->endpoint;
    if (!from->backend->migrate || from->backend != to->backend || from->native != to->native ||
        from->device == to->device)
        return "it needs two OpenCL devices in one context";
    return NULL;
}

static ferry_status fill_scratch(transfer *t, stage *self, const chunk *piece)
{
    TRY(self->endpoint->backend->migrate(self->pooled->queue, &self->pooled->scratch[piece->slot],
                                         false));
    return stage_copy(self, chunk_scratch(self, piece), chunk_source(t, piece), piece->size);
}

static ferry_status read_scratch(transfer *t, stage *self, const chunk *piece)
{
    return stage_copy(self, chunk_destination(t, piece), chunk_scratch(self - 1, piece),
                      piece->size);
}

static ferry_status migrate_and_read_scratch(transfer *t, stage *self, const chunk *piece)
{
    TRY(self->endpoint->backend->migrate(self->pooled->queue,
                                         &self[-1].pooled->scratch[piece->slot], true));
    return read_scratch(t, self, piece);
}

static void build_with(transfer *t, stage_start *arrive)
{
    t->chosen.tuned.chunk = min_size(t->chosen.tuned.chunk, MAX_CHUNK);
    transfer_add_stage(t, t->desc.src->endpoint, QUEUE_OUT, fill_scratch)->uses_scratch = true;
    transfer_add_stage(t, t->desc.dst->endpoint, QUEUE_IN, arrive);
}

static void build_explicit(transfer *t)
{
    build_with(t, migrate_and_read_scratch);
}

static void build_implicit(transfer *t)
{
    build_with(t, read_scratch);
}

const route migrate_route = {.obstacle = obstacle, .build = build_explicit};
const route migrate_implicit_route = {.obstacle = obstacle, .build = build_implicit};
