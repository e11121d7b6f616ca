#include "engine/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/numa.h"
#include "base/text.h"

/* Few sizes, so that a pair holds little more than its largest ring whatever it copies. */
static const size_t ring_sizes[] = {256 * KIB, 4 * MIB, DEFAULT_MAX_RING, 64 * MIB};

/* A pageable ring is reused for this long, and then pinning is tried again. */
#define PINNING_RETRY_NS NS_PER_S

struct pool {
    pthread_mutex_t lock;
    size_t limit;
    size_t bytes, peak_bytes; /* idle, in use, and being pinned */
    size_t idle_bytes;
    atomic_size_t inbound_bytes;
    atomic_size_t written_off_bytes;
    ring *idle; /* most recently used first */
    /* Held while rings are unpinned, so that an endpoint is not closed under its evicted ring. */
    pthread_mutex_t unpin_lock;
    _Atomic uint64_t *allocation_count;
};

ferry_status pool_create(size_t limit, _Atomic uint64_t *allocation_count, pool **out)
{
    pool *p = calloc(1, sizeof *p);
    if (!p)
        return fail(FERRY_NO_MEMORY, "no memory for the staging pool");
    pthread_mutex_init(&p->lock, NULL);
    pthread_mutex_init(&p->unpin_lock, NULL);
    p->limit = limit;
    p->allocation_count = allocation_count;
    *out = p;
    return FERRY_OK;
}

void pool_destroy(pool *p)
{
    if (!p)
        return;
    pthread_mutex_destroy(&p->lock);
    pthread_mutex_destroy(&p->unpin_lock);
    free(p);
}

static size_t footprint(size_t ring_size)
{
    return ring_size + RING_CONTROL_SIZE;
}

bool needs_double_pinning(const endpoint *a, const endpoint *b)
{
    return a->pin_domain && b->pin_domain && a->pin_domain != b->pin_domain;
}

static void unpin_all(ring *list)
{
    while (list) {
        ring *gone = list;
        list = gone->next;
        for (size_t i = COUNT_OF(gone->pins); i-- > 0;) {
            if (gone->pins[i].endpoint)
                gone->pins[i].endpoint->backend->unpin(&gone->pins[i]);
        }
        if (gone->shared.data)
            *ring_retired(gone) = true;
        else if (gone->pageable)
            free(gone->data);
        segment_detach(&gone->shared);
        free(gone);
    }
}

/* Which of a need's users makes the memory, and which, if any, adopts it. */
static ring_need pinners(const ring_need *need)
{
    endpoint *a = need->users[0];
    endpoint *b = need->users[1];
    if (b && needs_double_pinning(a, b))
        return endpoint_can(a, CAN_PIN_ANY_MEMORY) ? (ring_need){.users = {b, a}}
                                                   : (ring_need){.users = {a, b}};
    if (b && b->pin_domain && (!a->pin_domain || b->life < a->life))
        return (ring_need){.users = {b}};
    return (ring_need){.users = {a}};
}

/* The node of the device that writes the ring, or else of the one that reads it. */
static int numa_node_for(const ring_need *need)
{
    int node = need->users[0]->device->numa_node;
    return node < 0 && need->users[1] ? need->users[1]->device->numa_node : node;
}

static bool is_pinned_for(const ring *r, const endpoint *user)
{
    for (size_t i = 0; i < COUNT_OF(r->pins); i++) {
        if (r->pins[i].endpoint && r->pins[i].endpoint->pin_domain == user->pin_domain)
            return true;
    }
    return false;
}

static bool has_expired(const ring *r)
{
    return r->pageable && clock_ns() - r->made_at >= PINNING_RETRY_NS;
}

static bool suits(const ring *r, const ring_need *need)
{
    if ((r->shared.data != NULL) != (need->use == RING_SHARED))
        return false;
    if (r->pageable)
        return !has_expired(r);
    for (size_t i = 0; i < COUNT_OF(r->pins); i++) {
        const endpoint *user = need->users[i];
        const endpoint *pinner = r->pins[i].endpoint;
        /*
         * A ring pinned in a non-default context is unpinned when that closes, so only a transfer
         * that holds the context may use it.
         */
        if (pinner && pinner->life != ENDPOINT_DEFAULT && pinner != need->users[0] &&
            pinner != need->users[1])
            return false;
        if (user && user->pin_domain && !is_pinned_for(r, user))
            return false;
    }
    /* A ring pinned twice is trusted only by the pairs for which that was proven. */
    return r->numa_node == numa_node_for(need) &&
           (r->pins[1].endpoint != NULL) == (pinners(need).users[1] != NULL);
}

void pin_if_possible(endpoint *at, void *data, size_t size, pinning *out)
{
    *out = (pinning){.endpoint = at, .data = data, .size = size};
    if (endpoint_can(at, CAN_SKIP_PINNING) || at->backend->pin_adopt(out) != FERRY_OK)
        *out = (pinning){0};
}

static ferry_status pin_shared(ring *r, endpoint *user)
{
    static _Atomic uint64_t rings_shared;
    TRY(segment_create(footprint(r->size), &r->shared));
    r->serial = ++rings_shared;
    r->data = r->shared.data;
    r->control = r->data + r->size;
    memset(r->data, 0, r->shared.size); /* places the pages */
    if (!user->pin_domain)
        return FERRY_OK;
    pinning adopted = {.endpoint = user, .data = r->data, .size = r->shared.size};
    r->pageable = user->backend->pin_adopt(&adopted) != FERRY_OK;
    if (!r->pageable)
        r->pins[0] = adopted;
    return FERRY_OK;
}

static ferry_status pin(ring *r, const ring_need *need)
{
    ring_need by = pinners(need);
    pinning first = {.endpoint = by.users[0], .size = footprint(r->size)};
    TRY(first.endpoint->backend->pin_new(&first));
    r->pins[0] = first;
    r->data = first.data;
    r->control = r->data + r->size;
    memset(r->control, 0, RING_CONTROL_SIZE);
    if (by.users[1]) {
        pinning second = {.endpoint = by.users[1], .data = first.data, .size = first.size};
        TRY(second.endpoint->backend->pin_adopt(&second));
        r->pins[1] = second;
    }
    return FERRY_OK;
}

static ferry_status allocate_pageable(ring *r)
{
    r->data = calloc(1, footprint(r->size));
    if (!r->data)
        return fail(FERRY_NO_MEMORY, "the host has no memory left");
    r->control = r->data + r->size;
    r->pageable = true;
    return FERRY_OK;
}

static ferry_status ring_create(const ring_need *need, size_t size, bool pageable, ring **out)
{
    ring *r = calloc(1, sizeof *r);
    if (!r)
        return fail(FERRY_NO_MEMORY, "no memory for a staging ring");
    r->size = size;
    r->made_at = clock_ns();
    r->numa_node = numa_node_for(need);
    numa_scope scope;
    numa_enter(r->numa_node, &scope);
    ferry_status status = need->use == RING_SHARED ? pin_shared(r, need->users[0])
                          : pageable               ? allocate_pageable(r)
                                                   : pin(r, need);
    numa_leave(&scope);
    if (status != FERRY_OK) {
        char cause[ERROR_TEXT_SIZE];
        memcpy(cause, error_text(), sizeof cause);
        unpin_all(r);
        return fail(status, "cannot get %s of pinned memory for staging: %s",
                    text_of_size(size).text, cause);
    }
    *out = r;
    return FERRY_OK;
}

static ring *unlink_idle(pool *p, ring **at)
{
    ring *r = *at;
    *at = r->next;
    r->next = NULL;
    p->idle_bytes -= footprint(r->size);
    return r;
}

/* The smallest idle ring that suits and whose size is within the bounds. */
static ring *take_idle(pool *p, const ring_need *need, size_t least, size_t most)
{
    ring **best = NULL;
    for (ring **at = &p->idle; *at; at = &(*at)->next) {
        size_t size = (*at)->size;
        if (size >= least && size <= most && (!best || size < (*best)->size) && suits(*at, need))
            best = at;
    }
    return best ? unlink_idle(p, best) : NULL;
}

static ring *evict_until_room(pool *p, size_t bytes)
{
    ring *evicted = NULL;
    while (p->idle && p->bytes + bytes > p->limit) {
        ring **oldest = &p->idle;
        while ((*oldest)->next)
            oldest = &(*oldest)->next;
        ring *r = unlink_idle(p, oldest);
        p->bytes -= footprint(r->size);
        r->next = evicted;
        evicted = r;
    }
    return evicted;
}

/* Expired rings suit nobody, and would pile up until they pushed pinned ones out. */
static void free_expired(pool *p)
{
    ring *expired = NULL;
    pthread_mutex_lock(&p->lock);
    for (ring **link = &p->idle; *link;) {
        if (!has_expired(*link)) {
            link = &(*link)->next;
            continue;
        }
        ring *r = unlink_idle(p, link);
        p->bytes -= footprint(r->size);
        r->next = expired;
        expired = r;
    }
    pthread_mutex_unlock(&p->lock);
    unpin_all(expired);
}

/* Leaves `*out` NULL if there is no room for a ring of this size now. */
static ferry_status take_sized(pool *p, const ring_need *need, size_t size, size_t most,
                               bool pageable, ring **out)
{
    size_t bytes = footprint(size);
    pthread_mutex_lock(&p->lock);
    *out =
        take_idle(p, need, size, need->takes_larger || p->bytes + bytes > p->limit ? most : size);
    if (*out || p->bytes - p->idle_bytes + bytes > p->limit) {
        pthread_mutex_unlock(&p->lock);
        return FERRY_OK;
    }
    bool evicting = p->bytes + bytes > p->limit;
    if (evicting && pthread_mutex_trylock(&p->unpin_lock) != 0) {
        pthread_mutex_unlock(&p->lock);
        return FERRY_OK;
    }
    ring *evicted = evict_until_room(p, bytes);
    p->bytes += bytes;
    pthread_mutex_unlock(&p->lock);

    unpin_all(evicted);
    if (evicting)
        pthread_mutex_unlock(&p->unpin_lock);
    free_expired(p);
    ferry_status status = ring_create(need, size, pageable, out);

    pthread_mutex_lock(&p->lock);
    if (status == FERRY_OK) {
        p->peak_bytes = max_size(p->peak_bytes, p->bytes);
        (*p->allocation_count)++;
    } else {
        p->bytes -= bytes;
    }
    pthread_mutex_unlock(&p->lock);
    return status;
}

/* Tries ever smaller pinned rings, and then ever smaller pageable ones. */
static ferry_status take_one(pool *p, const ring_need *need, size_t wanted, size_t most, ring **out)
{
    size_t first = 0;
    while (first + 1 < COUNT_OF(ring_sizes) && ring_sizes[first] < min_size(wanted, most))
        first++;
    ferry_status status = FERRY_NO_MEMORY;
    for (int pageable = 0; pageable < 2 && status == FERRY_NO_MEMORY; pageable++) {
        for (size_t step = first + 1; step-- > 0;) {
            status = take_sized(p, need, min_size(ring_sizes[step], most), most, pageable, out);
            if (*out || (status != FERRY_OK && status != FERRY_NO_MEMORY))
                return status;
        }
    }
    return status;
}

static ferry_status check_worth_waiting(const pool *p, size_t least_bytes)
{
    size_t lost = p->written_off_bytes;
    if (lost + least_bytes <= p->limit)
        return FERRY_OK;
    return fail(FERRY_NO_MEMORY, "failed copies that never ended hold %s of the staging memory",
                text_of_size(lost).text);
}

/*
 * Reserves the largest ring that the inbound half has room for, and returns the part that it does
 * not get.
 */
static ferry_status take_inbound(pool *p, const ring_need *need, size_t size, size_t most,
                                 ring **out)
{
    size_t held = p->inbound_bytes;
    size_t left = p->limit / 2 - held;
    size_t claim = footprint(min_size(most, DEFAULT_MAX_RING));
    for (size_t step = COUNT_OF(ring_sizes); claim > left && step-- > 0;)
        claim = footprint(min_size(most, ring_sizes[step]));
    *out = NULL;
    if (claim > left || !atomic_compare_exchange_strong(&p->inbound_bytes, &held, held + claim))
        return FERRY_OK;
    ferry_status status = take_one(p, need, size, claim - RING_CONTROL_SIZE, out);
    p->inbound_bytes -= claim - (*out ? footprint((*out)->size) : 0);
    if (*out)
        (*out)->inbound = true;
    return status;
}

ferry_status pool_take(pool *p, const ring_need *needs, size_t count, size_t size, ring **out)
{
    /* Two rings mean a host copy, which gains nothing from rings larger than the caches. */
    size_t shares = needs->use == RING_LOCAL ? count : 2;
    size_t most = (p->limit / shares - RING_CONTROL_SIZE) & ~(4 * KIB - 1);
    if (needs->use == RING_INBOUND)
        return take_inbound(p, needs, size, most, out);
    if (count > 1)
        most = min_size(most, ring_sizes[1]);
    for (size_t i = 0; i < count; i++) {
        ferry_status status = take_one(p, &needs[i], size, most, &out[i]);
        if (out[i])
            continue;
        while (i-- > 0) {
            pool_give_back(p, out[i]);
            out[i] = NULL;
        }
        TRY(status);
        return check_worth_waiting(p, count * footprint(min_size(ring_sizes[0], most)));
    }
    return FERRY_OK;
}

void pool_write_off(pool *p, ring *taken)
{
    taken->written_off = true;
    p->written_off_bytes += footprint(taken->size);
}

void pool_give_back(pool *p, ring *taken)
{
    if (taken->written_off)
        p->written_off_bytes -= footprint(taken->size);
    if (taken->inbound)
        p->inbound_bytes -= footprint(taken->size);
    taken->written_off = taken->inbound = false;
    pthread_mutex_lock(&p->lock);
    if (taken->spoiled) {
        p->bytes -= footprint(taken->size);
        pthread_mutex_unlock(&p->lock);
        unpin_all(taken);
        return;
    }
    taken->next = p->idle;
    p->idle = taken;
    p->idle_bytes += footprint(taken->size);
    pthread_mutex_unlock(&p->lock);
}

void pool_forget(pool *p, const endpoint *at)
{
    ring *forgotten = NULL;
    pthread_mutex_lock(&p->unpin_lock);
    pthread_mutex_lock(&p->lock);
    for (ring **link = &p->idle; *link;) {
        if (at && (*link)->pins[0].endpoint != at && (*link)->pins[1].endpoint != at) {
            link = &(*link)->next;
            continue;
        }
        ring *r = unlink_idle(p, link);
        p->bytes -= footprint(r->size);
        r->next = forgotten;
        forgotten = r;
    }
    pthread_mutex_unlock(&p->lock);
    unpin_all(forgotten);
    pthread_mutex_unlock(&p->unpin_lock);
}

void pool_usage(pool *p, uint64_t *bytes, uint64_t *peak_bytes)
{
    pthread_mutex_lock(&p->lock);
    *bytes = p->bytes;
    *peak_bytes = p->peak_bytes;
    pthread_mutex_unlock(&p->lock);
}
