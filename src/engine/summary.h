/* The totals that GPUFERRY_LOG=summary prints when a context closes. */
#ifndef FERRY_ENGINE_SUMMARY_H
#define FERRY_ENGINE_SUMMARY_H

#include "backend/backend.h"

typedef struct summary summary;

ferry_status summary_create(summary **out);
void summary_destroy(summary *totals);
void summary_add(summary *totals, const device *dst, const device *src, const ferry_report *copy);
void summary_print(summary *totals);

#endif
