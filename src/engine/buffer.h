/* Buffers: memory with a reference count, which outlives its release while copies use it. */
#ifndef FERRY_ENGINE_BUFFER_H
#define FERRY_ENGINE_BUFFER_H

#include <stddef.h>

#include "engine/context.h"
#include "engine/memory.h"
#include "layout/copy_desc.h"

struct ferry_buffer {
    handle header;
    ferry_device *device;
    owned_memory memory;
    atomic_bool released;
    atomic_int codec_backoff; /* automatic copies from it that are not to try compression */
    bool holds_memory;        /* it was allocated or retained here */
    atomic_size_t refcount;
    void (*on_release)(void *argument);
    void *on_release_argument;
    ferry_buffer *next_unused;
};

/* Takes over the memory and its hold on the endpoint, also when it fails. */
ferry_status buffer_create(ferry_context *context, owned_memory *memory, bool holds_memory,
                           const ferry_buffer_options *options, ferry_buffer **out);
ferry_status buffer_allocate_on(ferry_context *context, endpoint *at, size_t size,
                                ferry_buffer **out);

void buffer_hold(ferry_buffer *buffer);
void buffer_drop(ferry_buffer *buffer);
/*
 * For the end of a copy. A GPU's free waits for all its other work, which must not hold up whoever
 * waits for that copy, so another thread frees the buffer.
 */
void buffer_drop_later(ferry_buffer *buffer);
/* The owner's drop, after which the handle is no longer valid. NULL is accepted. */
void buffer_release(ferry_buffer *buffer);

/* `memory` must be a buffer's own. */
static inline ferry_buffer *buffer_of(const allocation *memory)
{
    return (ferry_buffer *)((const char *)memory - offsetof(ferry_buffer, memory.view));
}

/* For a copy between two buffers. The drop also frees the descriptor's layout. */
void copy_desc_hold(const copy_desc *desc);
void copy_desc_drop(copy_desc *desc);

#endif
