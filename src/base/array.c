#include "base/array.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { MIN_CAPACITY = 8 };

bool array_reserve(void *items_pointer, size_t *capacity, size_t count, size_t item_size)
{
    if (count <= *capacity)
        return true;
    size_t grown = max_size(max_size(count, 2 * *capacity), MIN_CAPACITY);
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = reallocarray(items, grown, item_size);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return true;
}
