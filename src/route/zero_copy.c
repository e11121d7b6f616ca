/* `zero-copy`: a kernel writes the ring and another reads it, tile by tile or chunk by chunk. */
#include "kernel/zero_copy.h"
#include "route/packing.h"
#include "route/route.h"

/* Without flags a tile is only the unit of work. */
#define UNFLAGGED_TILE (4 * KIB)

static const char *obstacle(const allocation *dst, const allocation *src)
{
    if (on_host(src) || on_host(dst))
        return "one side is host memory";
    if (!endpoint_can(src->endpoint, CAN_REACH_HOST_MEMORY) ||
        !endpoint_can(dst->endpoint, CAN_REACH_HOST_MEMORY) ||
        !endpoints_link(src->endpoint, dst->endpoint))
        return "it needs kernels on both sides that can reach mapped host memory";
    return NULL;
}

static ferry_status load_kernels(const allocation *dst, const allocation *src)
{
    TRY(src->endpoint->backend->module_load(src->endpoint, MODULE_ZERO_COPY));
    return dst->endpoint->backend->module_load(dst->endpoint, MODULE_ZERO_COPY);
}

static bool uses_flags(const transfer *t)
{
    return t->stages[1].follows_flags;
}

static size_t tile_size(const transfer *t)
{
    return uses_flags(t) ? t->chosen.tuned.tile : UNFLAGGED_TILE;
}

static ferry_status launch_tiles(transfer *t, stage *self, const chunk *piece, launch *call)
{
    size_t tile = tile_size(t);
    call->groups = (uint32_t)min_size(divide_up(piece->size, tile), ZERO_COPY_MAX_GROUPS);
    call->args.size = piece->size;
    call->args.word[ZERO_COPY_TILE_SIZE] = tile;
    if (uses_flags(t)) {
        call->aux = place_on_host(t->rings[0]->control);
        call->args.word[ZERO_COPY_FLAG_BASE] =
            t->flag_base + piece->index * divide_up(t->chunk_size, tile);
    }
    return self->endpoint->backend->launch(self->pooled->queue, call);
}

static ferry_status write_tiles(transfer *t, stage *self, const chunk *piece)
{
    /* Flags only rise, so they need no clearing, and an old value can never pass for a new one. */
    if (piece->index == 0) {
        t->flag_base = t->rings[0]->flag_base + 1;
        t->rings[0]->flag_base =
            t->flag_base + t->chunk_count * divide_up(t->chunk_size, tile_size(t));
    }
    launch call = {.kernel = KERNEL_ZERO_COPY_WRITE,
                   .dst = chunk_slot(t, 0, piece),
                   .src = chunk_source(t, piece)};
    return launch_tiles(t, self, piece, &call);
}

static ferry_status read_tiles(transfer *t, stage *self, const chunk *piece)
{
    launch call = {.kernel = KERNEL_ZERO_COPY_READ,
                   .dst = chunk_destination(t, piece),
                   .src = chunk_slot(t, 0, piece)};
    return launch_tiles(t, self, piece, &call);
}

static void build(transfer *t)
{
    endpoint *src = t->desc.src->endpoint;
    endpoint *dst = t->desc.dst->endpoint;
    /* Two contexts take turns on one card, and a spinning reader would waste its whole turn. */
    bool side_by_side = src == dst || src->device != dst->device;
    transfer_add_ring(t, src, dst);
    t->needs_pinning = true;
    if (t->desc.layout) { /* a side that is one run is left to the copy engine */
        packing_enable(transfer_add_stage(t, src, QUEUE_OUT, copy_to_ring));
        packing_enable(transfer_add_stage(t, dst, QUEUE_IN, copy_from_ring));
        return;
    }
    transfer_add_stage(t, src, QUEUE_OUT, write_tiles);
    transfer_add_stage(t, dst, QUEUE_IN, read_tiles)->follows_flags =
        side_by_side && endpoint_can(dst, CAN_SPIN) && t->chosen.tuned.tile > 0;
}

const route zero_copy_route = {.obstacle = obstacle, .open = load_kernels, .build = build};
