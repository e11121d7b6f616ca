/*
 * Halos without gpuferry: pack, read into malloc memory, finish, write, unpack. It moves the same
 * five populations a face, reuses its buffers, and enqueues each phase on all devices before it
 * waits.
 */
#include <stdlib.h>

#include "check.h"
#include "exchange.h"

static void swap_faces(box *self)
{
    domain *end = self->domains + self->domain_count;
    size_t face = FACE_POPULATIONS * self->plane_bytes;
    for (domain *d = self->domains; d < end; d++)
        domain_run(d, KERNEL_pack, d->packed, d->lattices[self->current]);
    box_finish(self); /* the last step's writes are done with the host memory, too */
    for (domain *d = self->domains; d < end; d++)
        d->ops->read(&d->compute, d->on_host, ferry_buffer_native(d->packed), 2 * face);
    box_finish(self);
    for (domain *d = self->domains; d < end; d++) {
        void *packed = ferry_buffer_native(d->packed);
        d->ops->write(&d->compute, packed, 0, d->below->on_host, face);
        d->ops->write(&d->compute, packed, face, d->above->on_host + face, face);
        domain_run(d, KERNEL_unpack, d->lattices[self->current], d->packed);
    }
}

static void open_buffers(box *self)
{
    size_t size = self->plane_bytes * 2 * FACE_POPULATIONS;
    for (domain *d = self->domains; d < self->domains + self->domain_count; d++) {
        check(ferry_buffer_alloc(d->compute.on->device, size, NULL, &d->packed));
        d->on_host = allocate(size, 1);
    }
    swap_faces(self);
}

static void step(box *self)
{
    for (domain *d = self->domains; d < self->domains + self->domain_count; d++)
        domain_step(d, self->current, 1, 1, d->args.layers);
    self->current = !self->current;
    swap_faces(self);
}

static void close_buffers(box *self)
{
    for (domain *d = self->domains; d < self->domains + self->domain_count; d++) {
        ferry_buffer_release(d->packed);
        free(d->on_host);
    }
}

const exchange naive_exchange = {open_buffers, step, box_finish, close_buffers};
