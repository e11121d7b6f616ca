#include "engine/progress.h"

#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/thread.h"

/* How often to look at transfers that only have to end. */
#define LAZY_POLL_NS (200 * NS_PER_US)
#define STUCK_POLL_NS (50 * NS_PER_MS)
#define SERVICE_POLL_NS (5 * NS_PER_MS)
/* Polling on for a while after the last transfer saves the next caller a wake-up call. */
#define LINGER_NS (20 * NS_PER_MS)

struct progress {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    transfer *arrivals, **last_arrival;
    atomic_bool running;
    bool parked, stopping, woken;
    atomic_size_t service_count;
    atomic_int visitors; /* threads that wait for `active_lock` */
    pthread_t thread;
    /* Taken before `lock`. The thread holds it for a whole pass. */
    pthread_mutex_t active_lock;
    transfer *active; /* oldest first */
    progress_service *services;
};

ferry_status progress_create(progress **out)
{
    progress *p = calloc(1, sizeof *p);
    if (!p)
        return fail(FERRY_NO_MEMORY, "no memory for the progress thread");
    pthread_mutex_init(&p->lock, NULL);
    pthread_mutex_init(&p->active_lock, NULL);
    condition_init(&p->wake);
    p->last_arrival = &p->arrivals;
    *out = p;
    return FERRY_OK;
}

/* Returns the link at the end of the list. */
static transfer **advance_all(progress *p, progress_pass *result)
{
    bool pool_full = false;
    transfer **at = &p->active;
    while (*at) {
        transfer *t = *at;
        if (t->waiters == 0 && !(pool_full && t->state == TRANSFER_WAITING)) {
            result->moved |= transfer_advance(t);
            pool_full |= t->state == TRANSFER_WAITING;
            result->urgent |= t->state <= TRANSFER_RUNNING;
        }
        result->live |= t->state != TRANSFER_STUCK;
        result->stuck |= t->state == TRANSFER_STUCK;
        if (t->state == TRANSFER_DRAINED) {
            *at = t->next;
            t->on_forgotten(t);
        } else {
            at = &t->next;
        }
    }
    return at;
}

static progress_pass make_pass(progress *p)
{
    progress_pass result = {0};
    while (p->visitors > 0)
        sched_yield();
    pthread_mutex_lock(&p->active_lock);
    transfer **end = advance_all(p, &result);
    for (progress_service *each = p->services; each; each = each->next)
        each->poll(each, &result);
    pthread_mutex_lock(&p->lock);
    if (p->arrivals) {
        *end = p->arrivals;
        p->arrivals = NULL;
        p->last_arrival = &p->arrivals;
        result.moved = result.urgent = result.live = true;
    }
    pthread_mutex_unlock(&p->lock);
    pthread_mutex_unlock(&p->active_lock);
    return result;
}

static void sleep_until_needed(progress *p, const progress_pass *last, int64_t idle_ns)
{
    p->parked = !last->live && idle_ns > LINGER_NS;
    if (p->parked && p->service_count > 0)
        condition_wait_until(&p->wake, &p->lock, clock_ns() + SERVICE_POLL_NS);
    else if (p->parked && !last->stuck)
        pthread_cond_wait(&p->wake, &p->lock);
    else
        condition_wait_until(&p->wake, &p->lock,
                             clock_ns() + (p->parked ? STUCK_POLL_NS : LAZY_POLL_NS));
    p->parked = false;
}

static void *run(void *argument)
{
    progress *p = argument;
    backoff pause = {0};
    int64_t last_live = clock_ns();
    for (bool stopping = false; !stopping;) {
        progress_pass last = make_pass(p);
        if (last.live)
            last_live = clock_ns();
        if (last.moved)
            pause = (backoff){0};
        else if (last.urgent)
            backoff_pause(&pause);

        pthread_mutex_lock(&p->lock);
        stopping = p->stopping && !p->arrivals && !last.live;
        if (!p->arrivals && !last.urgent && !p->stopping && !p->woken)
            sleep_until_needed(p, &last, clock_ns() - last_live);
        if (p->woken)
            pause = (backoff){0};
        p->woken = false;
        pthread_mutex_unlock(&p->lock);
    }
    return NULL;
}

ferry_status progress_start(progress *p)
{
    if (p->running)
        return FERRY_OK;
    pthread_mutex_lock(&p->lock);
    ferry_status status =
        p->running ? FERRY_OK : thread_start("ferry-progress", run, p, &p->thread);
    p->running = status == FERRY_OK;
    pthread_mutex_unlock(&p->lock);
    return status;
}

void progress_adopt(progress *p, transfer *t, void (*on_forgotten)(transfer *t))
{
    t->on_forgotten = on_forgotten;
    t->next = NULL;
    bool urgent = t->state != TRANSFER_ENQUEUED;
    pthread_mutex_lock(&p->lock);
    *p->last_arrival = t;
    p->last_arrival = &t->next;
    if (urgent || p->parked)
        pthread_cond_signal(&p->wake);
    pthread_mutex_unlock(&p->lock);
}

/* Returns the link at the end of the list. */
static transfer **forget_drained(transfer **at, const void *whose)
{
    while (*at) {
        transfer *t = *at;
        if (t->owner == whose && t->state == TRANSFER_DRAINED) {
            *at = t->next;
            t->on_forgotten(t);
        } else {
            at = &t->next;
        }
    }
    return at;
}

void progress_forget_drained(progress *p, const void *whose)
{
    if (pthread_mutex_trylock(&p->active_lock) != 0)
        return;
    forget_drained(&p->active, whose);
    pthread_mutex_lock(&p->lock);
    p->last_arrival = forget_drained(&p->arrivals, whose);
    pthread_mutex_unlock(&p->lock);
    pthread_mutex_unlock(&p->active_lock);
}

void progress_wake(progress *p)
{
    pthread_mutex_lock(&p->lock);
    p->woken = true;
    pthread_cond_signal(&p->wake);
    pthread_mutex_unlock(&p->lock);
}

/*
 * The progress thread would retake the lock before a waiter had woken, so it yields to `visitors`.
 */
static void lock_between_passes(progress *p)
{
    p->visitors++;
    pthread_mutex_lock(&p->active_lock);
    p->visitors--;
}

void progress_add_service(progress *p, progress_service *service)
{
    lock_between_passes(p);
    service->next = p->services;
    p->services = service;
    p->service_count++;
    pthread_mutex_unlock(&p->active_lock);
    progress_wake(p);
}

void progress_remove_service(progress *p, progress_service *service)
{
    lock_between_passes(p);
    progress_service **at = &p->services;
    while (*at != service)
        at = &(*at)->next;
    *at = service->next;
    p->service_count--;
    pthread_mutex_unlock(&p->active_lock);
}

bool progress_stop(progress *p)
{
    pthread_mutex_lock(&p->lock);
    p->stopping = true;
    pthread_cond_signal(&p->wake);
    pthread_mutex_unlock(&p->lock);
    if (p->running)
        pthread_join(p->thread, NULL);
    p->running = false;
    return !p->active;
}

void progress_destroy(progress *p)
{
    if (!p)
        return;
    progress_stop(p);
    pthread_cond_destroy(&p->wake);
    pthread_mutex_destroy(&p->active_lock);
    pthread_mutex_destroy(&p->lock);
    free(p);
}
