/* The hand-written pipeline: chunk k enters the destination while later ones leave the source. */
#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "tool/bench/baselines.h"

enum { SETTING_CHUNK, SETTING_SLOTS };
enum { SHORT_RING = 4, LONG_RING = RAW_QUEUE_EVENTS, MAX_CHUNKS = 1024, MAX_SMALL_CHUNKS = 64 };

#define MIN_CHUNK (32 * KIB)
#define MAX_CHUNK (32 * MIB)

typedef struct ring {
    const bench_buffers *buffers;
    raw_queue *out, *in;
    unsigned char *bytes;
    size_t shift, chunk, chunks, slots;
} ring;

static ring ring_of(const variant *entry, size_t shift)
{
    const baselines *self = entry->state;
    return (ring){
        .buffers = self->buffers,
        .out = &self->buffers->from->out,
        .in = &self->buffers->to->in,
        .bytes = self->staging.bytes,
        .shift = shift,
        .chunk = entry->setting[SETTING_CHUNK],
        .chunks = divide_up(self->buffers->size, entry->setting[SETTING_CHUNK]),
        .slots = max_size(entry->setting[SETTING_SLOTS], SHORT_RING),
    };
}

static leg leg_of(const ring *r, size_t k, void *after)
{
    return (leg){
        .offset = k * r->chunk,
        .host = r->bytes + k % r->slots * r->chunk,
        .size = min_size(r->chunk, r->buffers->size - k * r->chunk),
        .after = after,
    };
}

static ferry_status fill_slot(const ring *r, size_t k, void *after)
{
    leg what = leg_of(r, k, after);
    what.buffer = r->buffers->src_native;
    what.offset += r->shift;
    what.to_host = true;
    what.done = &r->out->events[k % r->slots];
    return r->out->ops->move(r->out, &what);
}

static ferry_status drain_slot(const ring *r, size_t k, void *after)
{
    leg what = leg_of(r, k, after);
    what.buffer = r->buffers->dst_native;
    if (k + r->slots < r->chunks)
        what.done = &r->in->events[k % r->slots];
    return r->in->ops->move(r->in, &what);
}

/* Events link the two queues, and the host waits once. */
static ferry_status run_linked(const variant *entry, size_t shift)
{
    ring r = ring_of(entry, shift);
    for (size_t k = 0; k < r.chunks; k++) {
        TRY(fill_slot(&r, k, k < r.slots ? NULL : r.in->events[k % r.slots]));
        TRY(drain_slot(&r, k, r.out->events[k % r.slots]));
    }
    return r.in->ops->finish(r.in);
}

/*
 * The host waits for each chunk and then enqueues its second copy. Slots are refilled half a ring
 * behind, so that both queues always have work.
 */
static ferry_status run_host_driven(const variant *entry, size_t shift)
{
    ring r = ring_of(entry, shift);
    size_t lag = r.slots / 2;
    for (size_t k = 0; k < min_size(r.slots, r.chunks); k++)
        TRY(fill_slot(&r, k, NULL));
    for (size_t k = 0; k < r.chunks; k++) {
        TRY(r.out->ops->await(r.out, r.out->events[k % r.slots]));
        TRY(drain_slot(&r, k, NULL));
        if (k >= lag && k - lag + r.slots < r.chunks) {
            TRY(r.in->ops->await(r.in, r.in->events[(k - lag) % r.slots]));
            TRY(fill_slot(&r, k - lag + r.slots, NULL));
        }
    }
    return r.in->ops->finish(r.in);
}

static ferry_status add_variant(baselines *self, size_t chunk, size_t slots, bool linked,
                                timer *sweep)
{
    variant entry = flat_variant(BASELINE_PIPELINE, linked ? run_linked : run_host_driven, self);
    entry.setting[SETTING_CHUNK] = chunk;
    entry.setting[SETTING_SLOTS] = slots;
    snprintf(entry.timing.label, sizeof entry.timing.label, "%zu x %s%s",
             min_size(slots, divide_up(self->buffers->size, chunk)), text_of_size(chunk).text,
             linked ? "" : ", host-driven");
    return timer_add(sweep, &entry);
}

static ferry_status add_ring(baselines *self, size_t chunk, size_t slots, timer *sweep)
{
    const raw_queue *out = &self->buffers->from->out;
    const raw_queue *in = &self->buffers->to->in;
    bool can_link = raw_queues_can_link(out, in);
    if (can_link)
        TRY(add_variant(self, chunk, slots, true, sweep));
    /* Some OpenCL drivers resolve waits between queues more slowly than the caller can. */
    if (!can_link || in->api == FERRY_API_OPENCL)
        TRY(add_variant(self, chunk, slots, false, sweep));
    return FERRY_OK;
}

ferry_status pipeline_add_variants(baselines *self, timer *sweep)
{
    size_t size = self->buffers->size;
    if (size <= MIB)
        TRY(add_ring(self, size, SHORT_RING, sweep));
    for (size_t chunk = MIN_CHUNK; chunk < size && chunk <= MAX_CHUNK; chunk *= 2) {
        size_t chunks = divide_up(size, chunk);
        /* Beyond a few dozen, small chunks only add calls. */
        size_t max_chunks = chunk < MIB ? MAX_SMALL_CHUNKS : MAX_CHUNKS;
        if (chunks > max_chunks && chunk < MAX_CHUNK)
            continue;
        TRY(add_ring(self, chunk, SHORT_RING, sweep));
        if (chunks > SHORT_RING)
            TRY(add_ring(self, chunk, LONG_RING, sweep));
    }
    return FERRY_OK;
}
