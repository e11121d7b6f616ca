#include "bench/result.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

ferry_status result_list_add(result_list *list, const result *row)
{
    result *rows = reallocarray(list->rows, list->count + 1, sizeof *rows);
    if (!rows)
        return fail(FERRY_NO_MEMORY, "no host memory for results");
    rows[list->count++] = *row;
    list->rows = rows;
    return FERRY_OK;
}

void result_add_winner(result *row, const char *name, const timing *winner)
{
    timing *entry = &row->baselines[row->baseline_count++];
    *entry = *winner;
    entry->name = name;
    snprintf(entry->variant, sizeof entry->variant, "%s%s%s", winner->name,
             winner->variant[0] ? " " : "", winner->variant);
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
