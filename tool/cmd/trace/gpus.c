#include "tool/cmd/trace/gpus.h"

#include <stdlib.h>
#include <string.h>

#include "tool/profile/trace_format.h"

/* The index of the GPU in the list, or the count if it is new. */
static bool look_up(const gpu_list *list, const char **fact, uint64_t *ordinal, size_t *index)
{
    if (!format_read_number(fact, RECORD_MAX_GPUS - 1, ordinal))
        return false;
    *index = 0;
    while (*index < list->count && strncmp(list->gpus[*index], *fact, sizeof(gpu_text) - 1) != 0)
        ++*index;
    return *index < RECORD_MAX_GPUS;
}

void gpus_add(gpu_list *list, const char *fact)
{
    uint64_t ordinal;
    size_t index;
    if (!look_up(list, &fact, &ordinal, &index))
        return;
    if (index == list->count)
        snprintf(list->gpus[list->count++], sizeof(gpu_text), "%s", fact);
    list->conflicting |= index != ordinal;
}

static int compare_gpus(const void *a, const void *b)
{
    return strcmp(a, b);
}

void gpus_settle(gpu_list *list, FILE *trace)
{
    if (list->conflicting) {
        qsort(list->gpus, list->count, sizeof(gpu_text), compare_gpus);
        fputs("note The processes saw different GPUs, so these are numbered by PCI address.\n",
              trace);
    }
    for (size_t i = 0; i < list->count; i++)
        fprintf(trace, "gpu %zu%s\n", i, list->gpus[i]);
}

void gpus_translate(const gpu_list *list, const char *fact, int16_t numbers[RECORD_MAX_GPUS])
{
    uint64_t ordinal;
    size_t index;
    if (look_up(list, &fact, &ordinal, &index) && index < list->count)
        numbers[ordinal] = (int16_t)index;
}
