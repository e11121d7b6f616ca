/* Reducing as a transfer's last stage: the destination gets what arrives, combined with an operand.
 */
#ifndef FERRY_ROUTE_REDUCE_H
#define FERRY_ROUTE_REDUCE_H

#include "engine/transfer.h"

/* Bytes of one element; 1 for FERRY_TYPE_BYTES. */
size_t element_size(ferry_type type);

/* Loads the kernel for the type. */
ferry_status reduce_open(endpoint *at, ferry_type type);

/* After the route's own stages, in place of a scatter. `how` must outlive the transfer. */
void reduce_add(transfer *t, const reduction *how);

#endif
