#include "engine/scratch_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/util.h"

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

void scratch_cache_keep(scratch_cache *kept, allocation *buffer)
{
    if (!buffer->base ||
        !array_reserve(&kept->entries, &kept->capacity, kept->count + 1, sizeof *kept->entries))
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
