/* Ways to advance the box, which differ in how the halos travel. All give the same bits. */
#ifndef LBM_EXCHANGE_H
#define LBM_EXCHANGE_H

#include "box.h"

typedef struct exchange {
    /* Also fills the ghost layers of the current lattice, whose queues must be idle. */
    void (*open)(box *self);
    /* Enqueues one time step, and swaps the lattices. */
    void (*step)(box *self);
    /* Waits for the steps so far. */
    void (*finish)(box *self);
    void (*close)(box *self);
} exchange;

extern const exchange prepared_exchange, naive_exchange, no_exchange;

#endif
