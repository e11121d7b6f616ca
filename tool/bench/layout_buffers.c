#include "tool/bench/layout_buffers.h"

#include "base/error.h"

static ferry_status refill(const layout_buffers *self, size_t shift)
{
    const bench_buffers *on = self->flat;
    raw_queue *check = &on->from->check;
    void *src = ferry_buffer_native(self->src);
    if (bench_device_is_host(on->from))
        return raw_queue_write(check, src, 0, on->payload + shift, on->size);
    return check->ops->copy(check, src, check, on->src_native, shift, on->size);
}

static ferry_status refill_for(const variant *entry, size_t shift)
{
    return refill(*(layout_buffers **)entry->state, shift);
}

ferry_status layout_buffers_open(layout_buffers *self, const layout_spec *spec)
{
    bench_buffers *on = self->flat;
    TRY(bench_layout_open(&self->layout, spec));
    TRY(bench_buffers_alloc(on, on->from, on->to, on->size, &self->src));
    TRY(refill(self, 0));
    checker_close(&on->checker);
    return checker_open_cells(&on->checker, on->to, on->dst_native, on->size, on->payload,
                              &self->layout.map);
}

void layout_buffers_close(layout_buffers *self)
{
    checker_close(&self->flat->checker);
    ferry_buffer_release(self->src);
    bench_layout_close(&self->layout);
}

variant layout_variant(const char *name, variant_step *run, void *state)
{
    layout_buffers *self = *(layout_buffers **)state;
    return (variant){
        .timing.name = name,
        .run = run,
        .prepare = refill_for,
        .state = state,
        .checker = &self->flat->checker,
    };
}
