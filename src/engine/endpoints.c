#include "engine/endpoints.h"

#include <stdlib.h>

#include "engine/pool.h"

/* Unused contexts of the caller's that stay warm, for programs that wrap a buffer for each copy. */
enum { MAX_IDLE_RETAINED = 8 };

typedef struct endpoint_use {
    endpoint *endpoint;
    atomic_size_t users;
    queue_pool queues;
    struct endpoint_use *next;
} endpoint_use;

queue_pool *endpoint_queues(endpoint *at)
{
    return &at->use->queues;
}

static void close_endpoint(engine *e, endpoint_use *use)
{
    pool_forget(e->staging, use->endpoint);
    queue_pool_empty(&use->queues);
    use->endpoint->backend->endpoint_close(use->endpoint);
    pthread_mutex_destroy(&use->queues.lock);
    free(use);
}

static ferry_status open_endpoint(engine *e, const device *on, void *native_context,
                                  endpoint_use **out)
{
    endpoint_use *use = calloc(1, sizeof *use);
    if (!use)
        return fail(FERRY_NO_MEMORY, "no memory to open %s", on->name);
    ferry_status status =
        on->backend->endpoint_open(on, native_context, &e->config, &use->endpoint);
    if (status != FERRY_OK) {
        free(use);
        return fail(status, "cannot open %s: %s", on->name, error_text());
    }
    pthread_mutex_init(&use->queues.lock, NULL);
    use->endpoint->use = use;
    use->next = e->endpoints;
    *out = e->endpoints = use;
    return FERRY_OK;
}

static bool is_wanted(const endpoint *at, const device *on, const void *native_context)
{
    if (at->device != on)
        return false;
    if (native_context && native_context != SINGLE_DEVICE_CONTEXT)
        return at->native == native_context;
    return at->life == ENDPOINT_DEFAULT && at->single_device == (native_context != NULL);
}

ferry_status endpoint_acquire(engine *e, const device *on, void *native_context, endpoint **out)
{
    pthread_mutex_lock(&e->endpoint_lock);
    endpoint_use *use = e->endpoints;
    while (use && !is_wanted(use->endpoint, on, native_context))
        use = use->next;
    ferry_status status = use ? FERRY_OK : open_endpoint(e, on, native_context, &use);
    if (status == FERRY_OK) {
        use->users++;
        *out = use->endpoint;
    }
    pthread_mutex_unlock(&e->endpoint_lock);
    return status;
}

ferry_status endpoint_acquire_for(engine *e, ferry_api api, const owner *whose, endpoint **out)
{
    const device *on;
    TRY(engine_device_native(e, api, whose->native_device, &on));
    return endpoint_acquire(e, on, whose->native_context, out);
}

void endpoint_hold(endpoint *at)
{
    at->use->users++;
}

static endpoint_use *unlink_unneeded(engine *e)
{
    size_t idle_retained = 0;
    for (endpoint_use **at = &e->endpoints; *at; at = &(*at)->next) {
        endpoint_use *use = *at;
        if (use->users > 0 || use->endpoint->life == ENDPOINT_DEFAULT)
            continue;
        if (use->endpoint->life == ENDPOINT_BORROWED || ++idle_retained > MAX_IDLE_RETAINED) {
            *at = use->next;
            return use;
        }
    }
    return NULL;
}

void endpoint_release(engine *e, endpoint *at)
{
    if (at->life == ENDPOINT_DEFAULT) {
        at->use->users--;
        return;
    }
    pthread_mutex_lock(&e->endpoint_lock);
    endpoint_use *unneeded = --at->use->users == 0 ? unlink_unneeded(e) : NULL;
    pthread_mutex_unlock(&e->endpoint_lock);
    if (unneeded)
        close_endpoint(e, unneeded);
}

void endpoints_drop_queues(engine *e)
{
    pthread_mutex_lock(&e->endpoint_lock);
    for (endpoint_use *use = e->endpoints; use; use = use->next)
        queue_pool_empty(&use->queues);
    pthread_mutex_unlock(&e->endpoint_lock);
}

void endpoints_close_all(engine *e)
{
    while (e->endpoints) {
        endpoint_use *use = e->endpoints;
        e->endpoints = use->next;
        close_endpoint(e, use);
    }
}
