/* The one growing array: a pointer, a count and a capacity that its user keeps. */
#ifndef FERRY_BASE_ARRAY_H
#define FERRY_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Makes room for `count` items, at least doubling the capacity when it grows. `items_pointer` is
 * the address of the array's pointer. Out of memory, it gives false and leaves the array as it was.
 */
bool array_reserve(void *items_pointer, size_t *capacity, size_t count, size_t item_size);

#endif
