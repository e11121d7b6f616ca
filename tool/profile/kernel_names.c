#include "tool/profile/kernel_names.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/util.h"

#define MAX_MEMORY (32 * MIB)
enum { ENTRY_OVERHEAD = 80 };

typedef struct name_entry {
    const char *text;
    uint32_t number;
    char storage[];
} name_entry;

void names_free(name_table *table)
{
    tdestroy(table->by_text, free);
    free(table->entries);
    *table = (name_table){0};
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const name_entry *)a)->text, ((const name_entry *)b)->text);
}

static name_entry *find(const name_table *table, const char *text)
{
    name_entry *const *found = tfind(&(name_entry){.text = text}, &table->by_text, compare_entries);
    return found ? *found : NULL;
}

static name_entry *insert(name_table *table, const char *text)
{
    size_t size = strlen(text) + 1;
    name_entry *entry = malloc(sizeof *entry + size);
    if (!entry)
        return NULL;
    entry->text = memcpy(entry->storage, text, size);
    entry->number = (uint32_t)table->count + 1;
    if (!tsearch(entry, &table->by_text, compare_entries)) {
        free(entry);
        return NULL;
    }
    table->memory += size + ENTRY_OVERHEAD;
    return entry;
}

static bool make_room(name_table *table)
{
    size_t before = table->capacity;
    if (!array_reserve(&table->entries, &table->capacity, table->count + 1, sizeof(name_entry *)))
        return false;
    table->memory += (table->capacity - before) * sizeof(name_entry *);
    return true;
}

bool names_append(name_table *table, const char *text)
{
    if (table->offered++ != table->count || table->memory > MAX_MEMORY || !make_room(table))
        return false;
    name_entry *entry = find(table, text);
    if (!entry)
        entry = insert(table, text);
    if (entry)
        table->entries[table->count++] = entry;
    return entry != NULL;
}

uint32_t names_number(name_table *table, const char *text)
{
    const name_entry *entry = find(table, text);
    if (entry)
        return entry->number;
    return names_append(table, text) ? (uint32_t)table->count : 0;
}

const char *names_text(const name_table *table, uint32_t number)
{
    return number && number <= table->count ? table->entries[number - 1]->text : "(kernel)";
}
