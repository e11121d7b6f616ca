#include "tool/bench/result.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tool/bench/library.h"

enum { WARM_ROUNDS = 2, MIN_ROUNDS = 9, MAX_ROUNDS = 1000 };

ferry_status result_run_comparison(result *row, timer *comparison, ferry_context *context,
                                   double seconds)
{
    ferry_usage before = {.size = sizeof before};
    ferry_usage after = {.size = sizeof after};
    TRY(timer_warm(comparison, WARM_ROUNDS));
    TRY(from_library(ferry_context_usage(context, &before)));
    TRY(timer_run(comparison, (timer_limits){MIN_ROUNDS, MAX_ROUNDS, seconds}));
    TRY(from_library(ferry_context_usage(context, &after)));
    row->peak_pinned_bytes = after.peak_pinned_bytes;
    row->driver_allocations = after.driver_allocations - before.driver_allocations;
    return FERRY_OK;
}

ferry_status result_list_add(result_list *list, const result *row)
{
    if (!array_reserve(&list->rows, &list->capacity, list->count + 1, sizeof *row))
        return fail(FERRY_NO_MEMORY, "no host memory for results");
    list->rows[list->count++] = *row;
    return FERRY_OK;
}

void result_add_fastest(result *row, const char *name, const timing *fastest)
{
    timing *entry = &row->baselines[row->baseline_count++];
    *entry = *fastest;
    entry->name = name;
    snprintf(entry->label, sizeof entry->label, "%s%s%s", fastest->name,
             fastest->label[0] ? " " : "", fastest->label);
}

const timing *result_baseline(const result *row, const char *name)
{
    for (size_t i = 0; i < row->baseline_count; i++)
        if (strcmp(row->baselines[i].name, name) == 0 && !row->baselines[i].wrong)
            return &row->baselines[i];
    return NULL;
}

bool result_has_fault(const result *row)
{
    for (size_t i = 0; i < row->baseline_count; i++)
        if (row->baselines[i].wrong)
            return true;
    return row->ours.wrong || row->broken_routes;
}
