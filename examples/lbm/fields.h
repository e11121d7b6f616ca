/* Density and velocity on their way into and out of the box, whose queues must be idle. */
#ifndef LBM_FIELDS_H
#define LBM_FIELDS_H

#include "box.h"

/* Puts the box into the initial state of the flow that its settings name. */
void fields_start(box *self);

/* The rate at which Taylor-Green vortices lose kinetic energy, for each step. */
double taylor_green_decay(const settings *asked);

typedef struct observation {
    double energy;     /* the mean of half the squared speed */
    uint64_t checksum; /* of every bit of the fields, in an order that no split changes */
} observation;

/* `slice`, unless NULL, gets the x and y velocities half-way along z, as [y][x][2]. */
observation fields_observe(box *self, float *slice);

#endif
