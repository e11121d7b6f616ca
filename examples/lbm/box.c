#include "box.h"

#include "check.h"

/* A card shows in CUDA and in OpenCL, so the default takes the GPUs of one API alone. */
static unsigned default_devices(ferry_context *context, ferry_device **devices)
{
    size_t known;
    unsigned count = 0;
    ferry_api api = FERRY_API_NONE;
    check(ferry_device_count(context, &known));
    for (size_t i = 0; i < known && count < MAX_DOMAINS; i++) {
        ferry_device_info info = {.size = sizeof info};
        check(ferry_device_at(context, i, &devices[count]));
        check(ferry_device_describe(devices[count], &info));
        if (info.kind == FERRY_DEVICE_GPU && (count == 0 || info.api == api)) {
            api = info.api;
            count++;
        }
    }
    if (count == 0)
        check(ferry_device_find(context, "host", &devices[count++]));
    return count;
}

static const processor *processor_for(box *self, ferry_device *device)
{
    static const processor_ops *const ops[] = {[FERRY_API_HOST] = &host_ops,
                                               [FERRY_API_CUDA] = &cuda_ops,
                                               [FERRY_API_OPENCL] = &opencl_ops};
    for (unsigned i = 0; i < self->processor_count; i++)
        if (self->processors[i].device == device)
            return &self->processors[i];
    ferry_device_info info = {.size = sizeof info};
    check(ferry_device_describe(device, &info));
    processor *added = &self->processors[self->processor_count++];
    *added = (processor){.ops = ops[info.api], .device = device};
    added->ops->load(added);
    if (!processor_agrees_with_host(added))
        stop(EXIT_FAULT, "%s (%s) computes a trial step wrongly", info.name, info.model);
    return added;
}

static void open_domain(box *self, unsigned index, ferry_device *device)
{
    const settings *asked = self->asked;
    const processor *on = processor_for(self, device);
    unsigned count = self->domain_count;
    unsigned start = asked->size[asked->axis] * index / count;
    unsigned end = asked->size[asked->axis] * (index + 1) / count;
    domain *d = &self->domains[index];
    *d = (domain){.ops = on->ops,
                  .compute = {.on = on},
                  .halo = {.on = on},
                  .args = {.columns = asked->size[stored_axis(asked, 0)],
                           .rows = asked->size[stored_axis(asked, 1)],
                           .layers = end - start,
                           .first = 1,
                           .every = 1,
                           .wraps = count == 1,
                           .omega = (float)(1 / (3 * asked->viscosity + 0.5))},
                  .start = start,
                  .above = &self->domains[(index + 1) % count],
                  .below = &self->domains[(index + count - 1) % count]};
    d->ops->open(&d->compute);
    d->ops->open(&d->halo);
    size_t size = self->plane_bytes * POPULATIONS * (d->args.layers + 2);
    for (unsigned i = 0; i < 2; i++)
        check(ferry_buffer_alloc(device, size, NULL, &d->lattices[i]));
}

void box_open(box *self, const settings *asked)
{
    *self = (box){.asked = asked,
                  .plane_bytes = sizeof(float) * asked->size[stored_axis(asked, 0)] *
                                 asked->size[stored_axis(asked, 1)]};
    check(ferry_open(NULL, &self->context));
    ferry_device *devices[MAX_DOMAINS];
    unsigned count = asked->device_count;
    for (unsigned i = 0; i < count; i++)
        check(ferry_device_find(self->context, asked->devices[i], &devices[i]));
    if (count == 0)
        count = default_devices(self->context, devices);
    self->domain_count = asked->domains ? asked->domains : count;
    if (self->domain_count > asked->size[asked->axis])
        stop(EXIT_USAGE, "%u layers cannot be split into %u domains", asked->size[asked->axis],
             self->domain_count);
    for (unsigned i = 0; i < self->domain_count; i++)
        open_domain(self, i, devices[i % count]);
}

void box_finish(box *self)
{
    for (domain *d = self->domains; d < self->domains + self->domain_count; d++) {
        d->ops->finish(&d->compute);
        d->ops->finish(&d->halo);
    }
}

void box_close(box *self)
{
    for (domain *d = self->domains; d < self->domains + self->domain_count; d++) {
        d->ops->close(&d->compute);
        d->ops->close(&d->halo);
        ferry_buffer_release(d->lattices[0]);
        ferry_buffer_release(d->lattices[1]);
    }
    for (unsigned i = 0; i < self->processor_count; i++)
        self->processors[i].ops->unload(&self->processors[i]);
    check(ferry_close(self->context));
}

void domain_run(domain *self, kernel_id kernel, ferry_buffer *out, ferry_buffer *in)
{
    bool faces = kernel == KERNEL_pack || kernel == KERNEL_unpack;
    launch call = {kernel, ferry_buffer_native(out), ferry_buffer_native(in), self->args,
                   faces ? 2 * FACE_POPULATIONS : self->args.layers};
    self->ops->run(&self->compute, &call);
}

void domain_step(domain *self, unsigned from, unsigned first, unsigned every, unsigned count)
{
    launch call = {KERNEL_stream_collide, ferry_buffer_native(self->lattices[!from]),
                   ferry_buffer_native(self->lattices[from]), self->args, count};
    call.args.first = first;
    call.args.every = every;
    self->ops->run(&self->compute, &call);
}
