#include "engine/spares.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { FIRST_CAPACITY = 16 };

static size_t count_fitting(const spares *kept, size_t size)
{
    size_t fitting = kept->count;
    while (fitting > 0 && kept->entries[fitting - 1].buffer.size < size)
        fitting--;
    return fitting;
}

allocation spares_take(spares *kept, size_t size)
{
    if (kept->count == 0)
        return (allocation){0};
    size_t at = max_size(count_fitting(kept, size), 1) - 1;
    allocation taken = kept->entries[at].buffer;
    kept->count--;
    memmove(&kept->entries[at], &kept->entries[at + 1], (kept->count - at) * sizeof(spare));
    return taken;
}

static bool make_room(spares *kept)
{
    if (kept->count < kept->capacity)
        return true;
    size_t capacity = max_size(2 * kept->capacity, FIRST_CAPACITY);
    spare *entries = realloc(kept->entries, capacity * sizeof *entries);
    if (!entries)
        return false;
    kept->entries = entries;
    kept->capacity = capacity;
    return true;
}

void spares_keep(spares *kept, allocation *buffer)
{
    if (!buffer->base || !make_room(kept))
        return;
    size_t at = count_fitting(kept, buffer->size);
    memmove(&kept->entries[at + 1], &kept->entries[at], (kept->count - at) * sizeof(spare));
    kept->entries[at] = (spare){.buffer = *buffer};
    kept->count++;
    *buffer = (allocation){0};
}

void spares_move_stale(spares *kept, spares *to)
{
    size_t left = 0;
    for (size_t i = 0; i < kept->count; i++) {
        spare each = kept->entries[i];
        if (each.stale)
            spares_keep(to, &each.buffer);
        if (each.buffer.base)
            kept->entries[left++] = (spare){each.buffer, .stale = true};
    }
    kept->count = left;
}

void spares_free(spares *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        kept->entries[i].buffer.endpoint->backend->release(&kept->entries[i].buffer);
    free(kept->entries);
    *kept = (spares){0};
}
