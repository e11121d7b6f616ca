#include "engine/scratch_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { FIRST_CAPACITY = 16 };

static size_t count_fitting(const scratch_cache *kept, size_t size)
{
    size_t fitting = kept->count;
    while (fitting > 0 && kept->entries[fitting - 1].buffer.size < size)
        fitting--;
    return fitting;
}

allocation scratch_cache_take(scratch_cache *kept, size_t size)
{
    if (kept->count == 0)
        return (allocation){0};
    size_t at = max_size(count_fitting(kept, size), 1) - 1;
    allocation taken = kept->entries[at].buffer;
    kept->count--;
    memmove(&kept->entries[at], &kept->entries[at + 1],
            (kept->count - at) * sizeof(cached_scratch));
    return taken;
}

static bool make_room(scratch_cache *kept)
{
    if (kept->count < kept->capacity)
        return true;
    size_t capacity = max_size(2 * kept->capacity, FIRST_CAPACITY);
    cached_scratch *entries = realloc(kept->entries, capacity * sizeof *entries);
    if (!entries)
        return false;
    kept->entries = entries;
    kept->capacity = capacity;
    return true;
}

void scratch_cache_keep(scratch_cache *kept, allocation *buffer)
{
    if (!buffer->base || !make_room(kept))
        return;
    size_t at = count_fitting(kept, buffer->size);
    memmove(&kept->entries[at + 1], &kept->entries[at],
            (kept->count - at) * sizeof(cached_scratch));
    kept->entries[at] = (cached_scratch){.buffer = *buffer};
    kept->count++;
    *buffer = (allocation){0};
}

void scratch_cache_move_stale(scratch_cache *kept, scratch_cache *to)
{
    size_t left = 0;
    for (size_t i = 0; i < kept->count; i++) {
        cached_scratch each = kept->entries[i];
        if (each.stale)
            scratch_cache_keep(to, &each.buffer);
        if (each.buffer.base)
            kept->entries[left++] = (cached_scratch){each.buffer, .stale = true};
    }
    kept->count = left;
}

void scratch_cache_free(scratch_cache *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        kept->entries[i].buffer.endpoint->backend->release(&kept->entries[i].buffer);
    free(kept->entries);
    *kept = (scratch_cache){0};
}
