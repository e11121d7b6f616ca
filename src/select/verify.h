/* Which copies are checked in service (GPUFERRY_VERIFY), and what follows from a mismatch. */
#ifndef FERRY_SELECT_VERIFY_H
#define FERRY_SELECT_VERIFY_H

#include "engine/context.h"
#include "engine/transfer.h"
#include "probe/pairs.h"

/*
 * The check for one transfer of `size` bytes. `count` numbers the direct transfers of its pair that
 * were too small to be sampled every time.
 */
check_kind verify_kind(const settings *config, bool direct, size_t size, unsigned count);

/* What the checks add to such a copy, on average. */
double verify_seconds(const ferry_context *context, protocol_id protocol, const copy_desc *desc);

/*
 * As route_build(), with the check that the settings ask for. After a mismatch, or without pinned
 * memory for its kernels, the transfer starts again through the host if it can.
 */
void verify_build(ferry_context *context, transfer *t);
/* The same for a step of a message, which is checked also where one side is host memory. */
void verify_build_between_ranks(ferry_context *context, transfer *t);
/* As verify_build(), but checked if any such transfer may be: for reserving what those will need.
 */
void verify_build_for_reserve(ferry_context *context, transfer *t);

/* Whether a check has retired the plan's protocol since it was chosen. */
bool plan_is_retired(const plan *chosen);

#endif
