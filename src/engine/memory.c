#include "engine/memory.h"

#include "base/numa.h"
#include "base/text.h"

static ferry_status allocate_pinned(endpoint *pinner, owned_memory *memory)
{
    memory->pinned = (pinning){.endpoint = pinner, .size = memory->view.size};
    numa_scope scope;
    numa_enter(pinner->device->numa_node, &scope);
    ferry_status status = pinner->backend->pin_new(&memory->pinned);
    numa_leave(&scope);
    memory->view.base = memory->pinned.data;
    memory->view.address = (uintptr_t)memory->pinned.data;
    memory->view.pinned_for = pinner->pin_domain;
    return status;
}

ferry_status memory_allocate(endpoint *at, ferry_memory kind, endpoint *pinner, size_t size,
                             owned_memory *out)
{
    /* Drivers refuse a size of 0, and their rounding would overflow on a huge one. */
    owned_memory memory = {.view = {.endpoint = at, .size = max_size(size, 1), .kind = kind}};
    ferry_status status;
    if (size > SIZE_MAX / 2)
        status = fail(FERRY_NO_MEMORY, "no machine has that much memory");
    else if (kind == FERRY_MEMORY_PINNED && pinner)
        status = allocate_pinned(pinner, &memory);
    else
        status = at->backend->allocate(&memory.view);
    if (status != FERRY_OK)
        return fail(status, "cannot allocate %s of %smemory on %s: %s", text_of_size(size).text,
                    pinner ? "pinned " : "", at->device->name, error_text());
    memory.view.size = size;
    *out = memory;
    return FERRY_OK;
}

void memory_free(owned_memory *memory)
{
    memory->view.size = max_size(memory->view.size, 1);
    if (memory->pinned.endpoint)
        memory->pinned.endpoint->backend->unpin(&memory->pinned);
    else if (memory->view.base)
        memory->view.endpoint->backend->release(&memory->view);
    *memory = (owned_memory){0};
}
