#include "tool/bench/bench_buffers.h"

#include "tool/bench/library.h"
#include "tool/bench/payload.h"

ferry_status bench_buffers_alloc(const bench_buffers *self, const bench_device *end,
                                 const bench_device *other, size_t size, ferry_buffer **buffer)
{
    ferry_buffer_options options = {.size = sizeof options, .flags = end->buffer_flags};
    if (self->pinned_host && bench_device_is_host(end) && !bench_device_is_host(other)) {
        options.pinned_for = other->device;
        options.flags = other->buffer_flags;
    }
    return from_library(ferry_buffer_alloc(end->device, size, &options, buffer));
}

ferry_status bench_buffers_open(bench_buffers *self)
{
    size_t src_size = self->size + PAYLOAD_SLACK;
    TRY(bench_buffers_alloc(self, self->from, self->to, src_size, &self->src));
    TRY(bench_buffers_alloc(self, self->to, self->from, self->size, &self->dst));
    self->src_native = ferry_buffer_native(self->src);
    self->dst_native = ferry_buffer_native(self->dst);
    TRY(raw_queue_write(&self->from->check, self->src_native, 0, self->payload, src_size));
    return checker_open(&self->checker, self->to, self->dst_native, self->size, self->payload);
}

void bench_buffers_close(bench_buffers *self)
{
    checker_close(&self->checker);
    ferry_buffer_release(self->dst);
    ferry_buffer_release(self->src);
    self->src = self->dst = NULL;
}

bool bench_buffers_drain(const bench_buffers *self)
{
    raw_queue *out = &self->from->out;
    raw_queue *in = &self->to->in;
    return out->ops->finish(out) == FERRY_OK && in->ops->finish(in) == FERRY_OK;
}

/*
 * Within one OpenCL context the driver may keep a copy of the source on the other device, which
 * would make later runs local. Writing to the source, as a producer does, discards that copy.
 */
static ferry_status rewrite_source(const variant *entry, size_t shift)
{
    const bench_buffers *self = *(bench_buffers **)entry->state;
    return raw_queue_write(&self->from->check, self->src_native, shift, self->payload + shift, 1);
}

variant flat_variant(const char *name, variant_step *run, void *state)
{
    bench_buffers *self = *(bench_buffers **)state;
    bool migrates = self->from != self->to && self->from->info.api == FERRY_API_OPENCL &&
                    raw_queues_can_link(&self->from->out, &self->to->in);
    return (variant){
        .timing.name = name,
        .run = run,
        .prepare = migrates ? rewrite_source : NULL,
        .state = state,
        .checker = &self->checker,
    };
}
