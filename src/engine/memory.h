/* Memory that the library allocates, of any kind, on any device. */
#ifndef FERRY_ENGINE_MEMORY_H
#define FERRY_ENGINE_MEMORY_H

#include "engine/engine.h"

typedef struct owned_memory {
    allocation view;
    pinning pinned; /* for FERRY_MEMORY_PINNED */
} owned_memory;

/* `pinner` is the endpoint that pins FERRY_MEMORY_PINNED, for which `at` is the host. */
ferry_status memory_allocate(endpoint *at, ferry_memory kind, endpoint *pinner, size_t size,
                             owned_memory *out);
void memory_free(owned_memory *memory);

#endif
