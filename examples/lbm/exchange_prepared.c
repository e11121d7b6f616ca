/* Halos by gpuferry: described once, and started in each step while the interior is computed. */
#include "check.h"
#include "exchange.h"

/* Five populations of one layer, straight from the lattice into the neighbour's ghost layer. */
static void add_face(box *self, unsigned lattice, const domain *from, bool rising)
{
    const domain *to = rising ? from->above : from->below;
    size_t plane = self->plane_bytes;
    size_t population = rising ? FIRST_RISING : FIRST_SINKING;
    size_t src_pitch = plane * (from->args.layers + 2);
    size_t dst_pitch = plane * (to->args.layers + 2);
    size_t src_layer = rising ? from->args.layers : 1;
    size_t dst_layer = rising ? 0 : to->args.layers + 1;
    ferry_region face = {
        .size = sizeof face,
        .row_bytes = plane,
        .rows = FACE_POPULATIONS,
        .slices = 1,
        .src = {.offset = population * src_pitch + src_layer * plane, .row_pitch = src_pitch},
        .dst = {.offset = population * dst_pitch + dst_layer * plane, .row_pitch = dst_pitch}};
    ferry_copy_options options = {.size = sizeof options,
                                  .src_stream = from->halo.stream,
                                  .dst_stream = to->halo.stream,
                                  .route = self->asked->route,
                                  .avoid_routes = self->asked->avoid_routes};
    check(ferry_prepared_add_region(self->halos[lattice], to->lattices[lattice],
                                    from->lattices[lattice], &face, &options));
}

static void open_halos(box *self)
{
    for (unsigned lattice = 0; lattice < 2; lattice++) {
        check(ferry_prepared_create(self->context, &self->halos[lattice]));
        for (const domain *d = self->domains; d < self->domains + self->domain_count; d++) {
            add_face(self, lattice, d, true);
            add_face(self, lattice, d, false);
        }
        check(ferry_prepared_commit(self->halos[lattice]));
    }
    check(ferry_prepared_start(self->halos[self->current], NULL));
}

static bool is_on_host(const domain *d)
{
    return d->compute.stream.api == FERRY_API_NONE;
}

/* The top and bottom layers: they need the last exchange, and the next one needs only them. */
static void step_edges(box *self, domain *d)
{
    unsigned layers = d->args.layers;
    if (is_on_host(d)) /* it has no stream to wait in its place */
        check(ferry_prepared_wait(self->halos[self->current], FERRY_WAIT_FOREVER));
    d->ops->follow(&d->compute, &d->halo);
    domain_step(d, self->current, 1, layers - 1, layers > 1 ? 2 : 1);
    d->ops->follow(&d->halo, &d->compute);
}

static void step_interiors(box *self, bool on_host)
{
    for (domain *d = self->domains; d < self->domains + self->domain_count; d++)
        if (is_on_host(d) == on_host && d->args.layers > 2)
            domain_step(d, self->current, 2, 1, d->args.layers - 2);
}

static void step(box *self)
{
    for (unsigned i = 0; i < self->domain_count; i++)
        step_edges(self, &self->domains[i]);
    /* Between two APIs the start returns late, so the devices get their work before it. */
    step_interiors(self, false);
    check(ferry_prepared_start(self->halos[!self->current], NULL));
    step_interiors(self, true);
    self->current = !self->current;
}

static void finish(box *self)
{
    for (unsigned lattice = 0; lattice < 2; lattice++)
        check(ferry_prepared_wait(self->halos[lattice], FERRY_WAIT_FOREVER));
    box_finish(self);
}

static void close_halos(box *self)
{
    for (unsigned lattice = 0; lattice < 2; lattice++)
        ferry_prepared_release(self->halos[lattice]);
}

const exchange prepared_exchange = {open_halos, step, finish, close_halos};
