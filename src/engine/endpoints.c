#include "engine/endpoints.h"

#include <stdlib.h>

#include "engine/pool.h"

/* Unused contexts of the caller's that stay warm, for programs that wrap a buffer for each copy. */
enum { MOST_IDLE_RETAINED = 8 };

typedef struct endpoint_use {
    endpoint *endpoint;
    atomic_size_t users;
    pthread_mutex_t lane_lock;
    lane *idle[LANE_ROLES];
    struct endpoint_use *next;
} endpoint_use;

static void lane_destroy(lane *gone)
{
    const backend *ops = gone->endpoint->backend;
    for (size_t slot = 0; slot < MOST_SLOTS; slot++) {
        if (gone->fences[slot])
            ops->fence_destroy(gone->fences[slot]);
        if (gone->scratch[slot].base)
            ops->release(&gone->scratch[slot]);
    }
    if (gone->table.base)
        ops->release(&gone->table);
    if (gone->edge)
        ops->fence_destroy(gone->edge);
    if (gone->queue)
        ops->queue_destroy(gone->queue);
    free(gone);
}

static ferry_status lane_equip(lane *fresh)
{
    endpoint *at = fresh->endpoint;
    TRY(at->backend->fence_create(at, &fresh->edge));
    if (fresh->role == LANE_STREAM)
        return FERRY_OK;
    for (size_t slot = 0; slot < MOST_SLOTS; slot++)
        TRY(at->backend->fence_create(at, &fresh->fences[slot]));
    return at->backend->queue_create(at, &fresh->queue);
}

ferry_status lane_take(engine *e, endpoint *at, lane_role role, lane **out)
{
    endpoint_use *use = at->use;
    pthread_mutex_lock(&use->lane_lock);
    lane *taken = use->idle[role];
    if (taken)
        use->idle[role] = taken->next;
    pthread_mutex_unlock(&use->lane_lock);

    if (!taken) {
        taken = calloc(1, sizeof *taken);
        if (!taken)
            return fail(FERRY_NO_MEMORY, "no memory for a queue on %s", at->device->name);
        taken->endpoint = at;
        taken->role = role;
        ferry_status status = lane_equip(taken);
        if (status != FERRY_OK) {
            lane_destroy(taken);
            return status;
        }
        e->driver_allocations++;
    }
    *out = taken;
    return FERRY_OK;
}

static ferry_status reserve(engine *e, endpoint *at, allocation *memory, size_t size)
{
    if (memory->size >= size)
        return FERRY_OK;
    /* Doubling keeps rare the frees, which wait for the whole device. */
    allocation larger = {.endpoint = at,
                         .size = max_size(size, min_size(2 * memory->size, 8 * MIB))};
    ferry_status status = at->backend->allocate(&larger);
    if (status != FERRY_OK)
        return fail(status, "no scratch memory on %s: %s", at->device->name, error_text());
    if (memory->base)
        at->backend->release(memory);
    *memory = larger;
    e->driver_allocations++;
    return FERRY_OK;
}

ferry_status lane_reserve_scratch(engine *e, lane *taken, size_t slots, size_t size)
{
    for (size_t slot = 0; slot < slots; slot++)
        TRY(reserve(e, taken->endpoint, &taken->scratch[slot], size));
    return FERRY_OK;
}

ferry_status lane_upload_table(engine *e, lane *taken, uint64_t id, const void *data, size_t size)
{
    if (taken->table_id == id)
        return FERRY_OK;
    taken->table_id = 0;
    TRY(reserve(e, taken->endpoint, &taken->table, size));
    TRY(taken->endpoint->backend->copy(taken->queue, place_in(&taken->table, 0),
                                       place_on_host((void *)data), size));
    taken->table_id = id;
    return FERRY_OK;
}

void lane_give_back(lane *taken, bool reusable)
{
    if (!reusable) {
        lane_destroy(taken);
        return;
    }
    endpoint_use *use = taken->endpoint->use;
    pthread_mutex_lock(&use->lane_lock);
    taken->next = use->idle[taken->role];
    use->idle[taken->role] = taken;
    pthread_mutex_unlock(&use->lane_lock);
}

static void drop_lanes(endpoint_use *use)
{
    pthread_mutex_lock(&use->lane_lock);
    for (size_t role = 0; role < LANE_ROLES; role++) {
        while (use->idle[role]) {
            lane *gone = use->idle[role];
            use->idle[role] = gone->next;
            lane_destroy(gone);
        }
    }
    pthread_mutex_unlock(&use->lane_lock);
}

static void close_endpoint(engine *e, endpoint_use *use)
{
    pool_forget(e->staging, use->endpoint);
    drop_lanes(use);
    use->endpoint->backend->endpoint_close(use->endpoint);
    pthread_mutex_destroy(&use->lane_lock);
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
    pthread_mutex_init(&use->lane_lock, NULL);
    use->endpoint->use = use;
    use->next = e->endpoints;
    *out = e->endpoints = use;
    return FERRY_OK;
}

static bool is_wanted(const endpoint *at, const device *on, const void *native_context)
{
    return at->device == on &&
           (native_context ? at->native == native_context : at->life == ENDPOINT_DEFAULT);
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
        if (use->endpoint->life == ENDPOINT_BORROWED || ++idle_retained > MOST_IDLE_RETAINED) {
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

void endpoints_drop_lanes(engine *e)
{
    pthread_mutex_lock(&e->endpoint_lock);
    for (endpoint_use *use = e->endpoints; use; use = use->next)
        drop_lanes(use);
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
