#include "engine/lanes.h"

#include <stdlib.h>

#include "base/clock.h"
#include "engine/endpoints.h"

/* Time alone would take from a program that pauses what it needs straight after the pause. */
enum { TAKES_BETWEEN_SWEEPS = 256 };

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

static void destroy_all(lane *list)
{
    for (lane *next; list; list = next) {
        next = list->next;
        lane_destroy(list);
    }
}

static bool is_sweep_due(const engine *e, lane_store *store)
{
    if (++store->takes % TAKES_BETWEEN_SWEEPS != 0)
        return false;
    int64_t now = clock_ns();
    if (now - store->swept_at < e->config.idle_ms * NS_PER_MS)
        return false;
    store->swept_at = now;
    return true;
}

static void unlink_stale_lanes(lane_store *store, lane_role role, lane **unlinked)
{
    for (lane **at = &store->idle[role]; *at;) {
        lane *each = *at;
        if (!each->stale) {
            each->stale = true;
            at = &each->next;
            continue;
        }
        spares_keep(&store->tables[role], &each->table);
        *at = each->next;
        each->next = *unlinked;
        *unlinked = each;
    }
}

/* Frees what no transfer has taken since the last sweep, so that a burst is not paid for ever. */
static void sweep(endpoint *at, lane_store *store)
{
    lane *lanes = NULL;
    spares buffers = {0};
    pthread_mutex_lock(&store->lock);
    for (lane_role role = 0; role < LANE_ROLES; role++) {
        unlink_stale_lanes(store, role, &lanes);
        /* Elsewhere a free could stall a warm program behind kernels that wait for this copy. */
        if (endpoint_can(at, CAN_FREE_WITHOUT_WAITING)) {
            spares_move_stale(&store->scratch[role], &buffers);
            spares_move_stale(&store->tables[role], &buffers);
        }
    }
    pthread_mutex_unlock(&store->lock);
    destroy_all(lanes);
    spares_free(&buffers);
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
    lane_store *store = endpoint_lanes(at);
    pthread_mutex_lock(&store->lock);
    lane *taken = store->idle[role];
    if (taken)
        store->idle[role] = taken->next;
    bool sweeps = is_sweep_due(e, store);
    pthread_mutex_unlock(&store->lock);
    if (sweeps)
        sweep(at, store);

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

static ferry_status reserve(engine *e, endpoint *at, spares *kept, allocation *memory, size_t size)
{
    if (!memory->base) {
        pthread_mutex_lock(&endpoint_lanes(at)->lock);
        *memory = spares_take(kept, size);
        pthread_mutex_unlock(&endpoint_lanes(at)->lock);
    }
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
    endpoint *at = taken->endpoint;
    for (size_t slot = 0; slot < slots; slot++)
        TRY(reserve(e, at, &endpoint_lanes(at)->scratch[taken->role], &taken->scratch[slot], size));
    return FERRY_OK;
}

ferry_status lane_upload_table(engine *e, lane *taken, uint64_t id, const void *data, size_t size)
{
    if (taken->table_id == id)
        return FERRY_OK;
    taken->table_id = 0;
    endpoint *at = taken->endpoint;
    TRY(reserve(e, at, &endpoint_lanes(at)->tables[taken->role], &taken->table, size));
    TRY(at->backend->copy(taken->queue, place_in(&taken->table, 0), place_on_host((void *)data),
                          size));
    taken->table_id = id;
    return FERRY_OK;
}

void lane_give_back(lane *taken, bool reusable)
{
    if (!reusable) {
        lane_destroy(taken);
        return;
    }
    lane_store *store = endpoint_lanes(taken->endpoint);
    pthread_mutex_lock(&store->lock);
    /* In reverse, so that a repeated transfer finds the same buffer in each slot. */
    for (size_t slot = MOST_SLOTS; slot-- > 0;)
        spares_keep(&store->scratch[taken->role], &taken->scratch[slot]);
    if (taken->table_id != ZEROED_TABLE) {
        spares_keep(&store->tables[taken->role], &taken->table);
        taken->table_id = 0;
    }
    taken->stale = false;
    taken->next = store->idle[taken->role];
    store->idle[taken->role] = taken;
    pthread_mutex_unlock(&store->lock);
}

void lane_store_empty(lane_store *store)
{
    pthread_mutex_lock(&store->lock);
    for (size_t role = 0; role < LANE_ROLES; role++) {
        destroy_all(store->idle[role]);
        store->idle[role] = NULL;
        spares_free(&store->scratch[role]);
        spares_free(&store->tables[role]);
    }
    pthread_mutex_unlock(&store->lock);
}
