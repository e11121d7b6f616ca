#include "tool/bench/piecewise.h"

#include <stdio.h>

#include "base/error.h"
#include "base/util.h"

enum { SETTING_METHOD, SETTING_SEGMENTS, SETTING_LINKED };
enum { CALL_EACH_SEGMENTS = 8, CALL_EACH_MAX_BLOCKS = 10000 };
typedef enum method { METHOD_2D, METHOD_CALL_EACH, METHOD_BATCH } method;

/* Consecutive pieces, on their way into the staging memory or out of it. */
typedef struct segment {
    raw_queue *queue;
    bool to_host;
    size_t first, count;
} segment;

static leg first_leg(const piecewise *self, const segment *part)
{
    size_t size = self->buffers->layout.spec.piece_bytes;
    return (leg){
        .buffer = part->to_host ? self->src_native : self->buffers->flat->dst_native,
        .host = self->staging.bytes + part->first * size,
        .size = size,
        .to_host = part->to_host,
    };
}

static ferry_status move_2d(const piecewise *self, const segment *part)
{
    size_t pitch = self->buffers->layout.spec.pitch;
    leg row = first_leg(self, part);
    row.offset = part->first * pitch;
    return part->queue->ops->move_rows(part->queue, &row, part->count, pitch);
}

static ferry_status move_each(const piecewise *self, const segment *part)
{
    leg one = first_leg(self, part);
    for (size_t i = 0; i < part->count; i++) {
        const ferry_block *block = &self->buffers->layout.blocks[part->first + i];
        one.offset = part->to_host ? block->src_offset : block->dst_offset;
        TRY(part->queue->ops->move(part->queue, &one));
        one.host = (char *)one.host + one.size;
    }
    return FERRY_OK;
}

static ferry_status move_batch(const piecewise *self, const segment *part)
{
    return batch_move(&self->batch, part->queue, part->to_host, part->first, part->count);
}

static ferry_status move_segment(const variant *entry, raw_queue *by, bool to_host, size_t k)
{
    static ferry_status (*const methods[])(const piecewise *, const segment *) = {
        [METHOD_2D] = move_2d, [METHOD_CALL_EACH] = move_each, [METHOD_BATCH] = move_batch};
    const piecewise *self = entry->state;
    size_t pieces = self->buffers->layout.spec.pieces;
    size_t segments = entry->setting[SETTING_SEGMENTS];
    size_t first = k * pieces / segments;
    segment part = {by, to_host, first, (k + 1) * pieces / segments - first};
    return methods[entry->setting[SETTING_METHOD]](self, &part);
}

/*
 * Segment k is copied to the destination while later ones leave the source. Events order the two
 * queues if they can; otherwise the host waits for each segment.
 */
static ferry_status run_segments(const variant *entry, size_t shift)
{
    const bench_buffers *on = ((const piecewise *)entry->state)->buffers->flat;
    raw_queue *out = &on->from->out;
    raw_queue *in = &on->to->in;
    size_t segments = entry->setting[SETTING_SEGMENTS];
    bool linked = entry->setting[SETTING_LINKED];
    (void)shift;
    for (size_t k = 0; k < segments; k++) {
        TRY(move_segment(entry, out, true, k));
        TRY(out->ops->mark(out, &out->events[k]));
        if (linked) {
            TRY(in->ops->follow(in, out->events[k]));
            TRY(move_segment(entry, in, false, k));
        }
    }
    for (size_t k = 0; !linked && k < segments; k++) {
        TRY(out->ops->await(out, out->events[k]));
        TRY(move_segment(entry, in, false, k));
    }
    return in->ops->finish(in);
}

typedef struct sweep_spec {
    const char *name;
    method how;
    size_t min_segments, max_segments;
} sweep_spec;

static ferry_status add_variant(piecewise *self, sweep_spec of, size_t segments, bool linked,
                                timer *sweep)
{
    variant entry = layout_variant(of.name, run_segments, self);
    entry.setting[SETTING_METHOD] = of.how;
    entry.setting[SETTING_SEGMENTS] = segments;
    entry.setting[SETTING_LINKED] = linked;
    snprintf(entry.timing.label, sizeof entry.timing.label, "%zu segment%s%s", segments,
             segments == 1 ? "" : "s", linked ? "" : ", host-driven");
    return timer_add(sweep, &entry);
}

static ferry_status add_sweep(piecewise *self, sweep_spec of, double seconds, timer *comparison)
{
    const bench_buffers *on = self->buffers->flat;
    bool can_link = raw_queues_can_link(&on->from->out, &on->to->in);
    size_t most = min_size(of.max_segments, self->buffers->layout.spec.pieces);
    timer sweep = {0};
    for (size_t segments = of.min_segments; segments <= most; segments *= 2) {
        if (can_link)
            TRY(add_variant(self, of, segments, true, &sweep));
        /* Some OpenCL drivers resolve waits between queues more slowly than the caller can. */
        if (!can_link || on->to->info.api == FERRY_API_OPENCL)
            TRY(add_variant(self, of, segments, false, &sweep));
    }
    return timer_pick_fastest(&sweep, seconds, comparison);
}

static ferry_status add_for_blocks(piecewise *self, double seconds, timer *comparison)
{
    const bench_buffers *on = self->buffers->flat;
    const bench_layout *list = &self->buffers->layout;
    size_t segments = min_size(CALL_EACH_SEGMENTS, list->spec.pieces);
    if (list->spec.pieces <= CALL_EACH_MAX_BLOCKS)
        TRY(add_sweep(self, (sweep_spec){BASELINE_CALL_EACH, METHOD_CALL_EACH, segments, segments},
                      seconds, comparison));
    if (on->from->info.api != FERRY_API_CUDA || on->to->info.api != FERRY_API_CUDA ||
        !batch_find(&self->batch))
        return FERRY_OK;
    TRY(batch_describe(&self->batch, on->dst_native, self->src_native, self->staging.bytes,
                       list->blocks, list->spec.pieces));
    return add_sweep(self, (sweep_spec){BASELINE_BATCH, METHOD_BATCH, 1, RAW_QUEUE_EVENTS}, seconds,
                     comparison);
}

ferry_status piecewise_add_all(piecewise *self, double seconds, timer *comparison)
{
    const bench_buffers *on = self->buffers->flat;
    if (bench_device_is_host(on->from) || bench_device_is_host(on->to))
        return FERRY_OK;
    self->src_native = ferry_buffer_native(self->buffers->src);
    TRY(pinned_alloc(&self->staging, on->from, on->to,
                     layout_spec_bytes(&self->buffers->layout.spec)));
    if (self->buffers->layout.blocks)
        return add_for_blocks(self, seconds, comparison);
    TRY(add_sweep(self, (sweep_spec){BASELINE_2D, METHOD_2D, 1, 1}, seconds, comparison));
    return add_sweep(self, (sweep_spec){BASELINE_2D_PIPELINED, METHOD_2D, 2, RAW_QUEUE_EVENTS},
                     seconds, comparison);
}

void piecewise_close(piecewise *self)
{
    if (bench_buffers_drain(self->buffers->flat))
        pinned_free(&self->staging);
    batch_close(&self->batch);
}
