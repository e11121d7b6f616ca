/* The periodic box, cut into a ring of slabs. */
#ifndef LBM_BOX_H
#define LBM_BOX_H

#include <gpuferry/prepared.h>

#include "processor.h"
#include "settings.h"

typedef struct domain {
    const processor_ops *ops;
    queue compute;
    queue halo;                /* orders the exchange, so that `compute` need not wait for it */
    ferry_buffer *lattices[2]; /* a step reads one and writes the other */
    kernel_args args;
    unsigned start; /* its first layer in the box */
    struct domain *above, *below;
    ferry_buffer *packed; /* these two serve the naive exchange */
    char *on_host;
} domain;

typedef struct box {
    const settings *asked;
    ferry_context *context;
    processor processors[MAX_DOMAINS];
    domain domains[MAX_DOMAINS];
    unsigned processor_count, domain_count;
    size_t plane_bytes;
    unsigned current;         /* the lattice that holds the state */
    ferry_prepared *halos[2]; /* one for each lattice */
} box;

void box_open(box *self, const settings *asked);
void box_close(box *self);

/* Waits for every queue. */
void box_finish(box *self);

/* Enqueues a kernel over all of a domain's layers, or over its ten face planes. */
void domain_run(domain *self, kernel_id kernel, ferry_buffer *out, ferry_buffer *in);

/* Enqueues a time step from lattice `from` for `count` layers: `first`, `first + every`... */
void domain_step(domain *self, unsigned from, unsigned first, unsigned every, unsigned count);

#endif
