/* Kernels' names by number, from 1, in bounded memory. Zero a table to start it. */
#ifndef FERRY_TOOL_PROFILE_KERNEL_NAMES_H
#define FERRY_TOOL_PROFILE_KERNEL_NAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct name_table {
    struct name_entry **entries;
    void *by_text;
    size_t count, capacity;
    size_t offered; /* to names_append(), kept or not */
    size_t memory;
} name_table;

void names_free(name_table *table);

/* Gives `text` the next number. False once the table is full. Equal texts share their memory. */
bool names_append(name_table *table, const char *text);

/* The number of `text`, which is appended if new; 0 once the table is full. */
uint32_t names_number(name_table *table, const char *text);

/* The name with this number, or "(kernel)" if there is none. */
const char *names_text(const name_table *table, uint32_t number);

#endif
