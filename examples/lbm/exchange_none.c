/* A single domain wraps around inside its kernel, which makes it the reference for the others. */
#include "exchange.h"

static void step(box *self)
{
    domain *only = self->domains;
    domain_step(only, self->current, 1, 1, only->args.layers);
    self->current = !self->current;
}

const exchange no_exchange = {box_finish, step, box_finish, box_finish};
