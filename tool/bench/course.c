#include "tool/bench/course.h"

#include "tool/bench/library.h"
#include "tool/bench/payload.h"

ferry_status course_alloc(const course *self, const station *end, const station *other, size_t size,
                          ferry_buffer **buffer)
{
    ferry_buffer_options options = {.size = sizeof options};
    if (self->pinned_host && station_is_host(end) && !station_is_host(other))
        options.pinned_for = other->device;
    return from_library(ferry_buffer_alloc(end->device, size, &options, buffer));
}

ferry_status course_open(course *self)
{
    size_t src_size = self->size + PAYLOAD_SLACK;
    TRY(course_alloc(self, self->from, self->to, src_size, &self->src));
    TRY(course_alloc(self, self->to, self->from, self->size, &self->dst));
    self->src_native = ferry_buffer_native(self->src);
    self->dst_native = ferry_buffer_native(self->dst);
    TRY(lane_write(&self->from->check, self->src_native, 0, self->payload, src_size));
    return checker_open(&self->checker, self->to, self->dst_native, self->size, self->payload);
}

void course_close(course *self)
{
    checker_close(&self->checker);
    ferry_buffer_release(self->dst);
    ferry_buffer_release(self->src);
    self->src = self->dst = NULL;
}

bool course_drain(const course *self)
{
    lane *out = &self->from->out;
    lane *in = &self->to->in;
    return out->ops->finish(out) == FERRY_OK && in->ops->finish(in) == FERRY_OK;
}

/*
 * Within one OpenCL context the driver may keep a copy of the source on the other device, which
 * would make later runs local. Writing to the source, as a producer does, discards that copy.
 */
static ferry_status rewrite_source(const contender *entry, size_t shift)
{
    const course *self = *(course **)entry->state;
    return lane_write(&self->from->check, self->src_native, shift, self->payload + shift, 1);
}

contender course_contender(const char *name, contender_step *run, void *state)
{
    course *self = *(course **)state;
    bool migrates = self->from != self->to && self->from->info.api == FERRY_API_OPENCL &&
                    lanes_can_link(&self->from->out, &self->to->in);
    return (contender){
        .timing.name = name,
        .run = run,
        .prepare = migrates ? rewrite_source : NULL,
        .state = state,
        .checker = &self->checker,
    };
}
