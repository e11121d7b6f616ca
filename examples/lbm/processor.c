#include "processor.h"

#include <math.h>

#include "check.h"

enum { COLUMNS = 7, ROWS = 5, LAYERS = 3, VALUES = POPULATIONS * (LAYERS + 2) * ROWS * COLUMNS };

/* Replaces `values` with the lattice one step later. */
static void trial_step(const processor *on, void *out, void *in, float values[VALUES])
{
    size_t size = VALUES * sizeof(float);
    launch call = {KERNEL_stream_collide, out, in, {COLUMNS, ROWS, LAYERS, 1, 1, 1, 1.5F}, LAYERS};
    queue work = {.on = on};
    on->ops->open(&work);
    on->ops->write(&work, in, 0, values, size);
    on->ops->write(&work, out, 0, values, size);
    on->ops->run(&work, &call);
    on->ops->read(&work, values, out, size);
    on->ops->finish(&work);
    on->ops->close(&work);
}

bool processor_agrees_with_host(const processor *self)
{
    float got[VALUES];
    float expected[VALUES];
    float lattices[2][VALUES];
    for (size_t i = 0; i < VALUES; i++)
        got[i] = expected[i] = 1e-4F * (float)(i * i % 101);
    trial_step(&(processor){.ops = &host_ops}, lattices[0], lattices[1], expected);

    ferry_buffer *out;
    ferry_buffer *in;
    check(ferry_buffer_alloc(self->device, sizeof got, NULL, &out));
    check(ferry_buffer_alloc(self->device, sizeof got, NULL, &in));
    trial_step(self, ferry_buffer_native(out), ferry_buffer_native(in), got);
    ferry_buffer_release(in);
    ferry_buffer_release(out);
    for (size_t i = 0; i < VALUES; i++)
        if (!(fabsf(got[i] - expected[i]) < 1e-6F))
            return false;
    return true;
}
