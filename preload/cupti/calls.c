#include "preload/cupti/calls.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "backend/cuda/driver.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/util.h"
#include "preload/cupti/addresses.h"
#include "preload/cupti/cupti.h"
#include "preload/cupti/spool.h"

enum { EVENT_SLOT_BITS = 14 };

/* Queries this close together count as a thread that waits by polling. */
#define MAX_POLL_PAUSE (2 * NS_PER_MS)

typedef struct event_slot {
    uintptr_t event;
    stream_mark mark;
} event_slot;

typedef struct polling {
    uintptr_t handle;
    int64_t first, last;
} polling;

static atomic_uint_fast64_t host_copies;
static atomic_bool has_captured;
static pthread_mutex_t events_lock = PTHREAD_MUTEX_INITIALIZER;
static event_slot events[1 << EVENT_SLOT_BITS]; /* a collision loses one dependency */
static _Thread_local polling latest_poll;

/* The leading parameters of every watched call are pointers, device addresses or sizes. */
static uintptr_t parameter(const pti_call *call, size_t index)
{
    uintptr_t value;
    memcpy(&value, (const char *)call->parameters + index * sizeof value, sizeof value);
    return value;
}

static bool has_succeeded(const pti_call *call)
{
    return call->site == PTI_API_EXIT && *call->result == CUDA_SUCCESS;
}

static int64_t now(void)
{
    uint64_t time = 0;
    cupti.GetTimestamp(&time);
    return (int64_t)time;
}

static uint32_t gpu_of(void *context)
{
    uint32_t gpu = 0;
    cupti.GetDeviceId(context, &gpu);
    return gpu;
}

/* ---- Copies and memory ---- */

static void on_copy(const pti_call *call)
{
    if (call->site == PTI_API_ENTER)
        addresses_add_call(&(copy_call){parameter(call, 0), parameter(call, 1), call->correlation});
}

static void on_host_copy(const pti_call *call)
{
    on_copy(call);
    /* A copy that is captured into a graph may never run. */
    if (has_succeeded(call) && parameter(call, 2) > 0 && !has_captured)
        host_copies++;
}

static void on_rectangle_copy(const pti_call *call)
{
    const CUDA_MEMCPY2D *shape = (const CUDA_MEMCPY2D *)parameter(call, 0);
    if (call->site != PTI_API_ENTER || !shape)
        return;
    bool to_host = shape->dstMemoryType == CU_MEMORYTYPE_HOST;
    bool from_host = shape->srcMemoryType == CU_MEMORYTYPE_HOST;
    uint64_t dst = to_host ? (uintptr_t)shape->dstHost : shape->dstDevice;
    uint64_t src = from_host ? (uintptr_t)shape->srcHost : shape->srcDevice;
    addresses_add_call(&(copy_call){dst + shape->dstY * shape->dstPitch + shape->dstXInBytes,
                                    src + shape->srcY * shape->srcPitch + shape->srcXInBytes,
                                    call->correlation});
}

static void on_host_alloc(const pti_call *call)
{
    if (has_succeeded(call))
        addresses_add_pinned(*(const uintptr_t *)parameter(call, 0), parameter(call, 1));
}

static void on_host_register(const pti_call *call)
{
    if (has_succeeded(call))
        addresses_add_pinned(parameter(call, 0), parameter(call, 1));
}

static void on_peer_access(const pti_call *call)
{
    if (has_succeeded(call))
        spool_fact("peer %u %u", gpu_of(call->context), gpu_of((void *)parameter(call, 0)));
}

static void on_capture(const pti_call *call)
{
    (void)call;
    has_captured = true;
}

/* ---- What waits for what, for the replay ---- */

static bool mark_stream(const pti_call *call, uintptr_t stream, stream_mark *mark)
{
    bool per_thread = stream == (uintptr_t)CU_STREAM_PER_THREAD ||
                      (!stream && strstr(call->function, "_ptsz") != NULL);
    mark->order = call->correlation;
    return cupti.GetStreamIdEx(call->context, (void *)stream, per_thread, &mark->stream) ==
           PTI_SUCCESS;
}

static event_slot *slot_of(uintptr_t event)
{
    return &events[event * UINT64_C(0x9e3779b97f4a7c15) >> (64 - EVENT_SLOT_BITS)];
}

static bool find_event(uintptr_t event, stream_mark *mark)
{
    pthread_mutex_lock(&events_lock);
    event_slot slot = *slot_of(event);
    pthread_mutex_unlock(&events_lock);
    *mark = slot.mark;
    return slot.event == event;
}

static void on_event_record(const pti_call *call)
{
    event_slot slot = {.event = parameter(call, 0)};
    if (!has_succeeded(call) || !mark_stream(call, parameter(call, 1), &slot.mark))
        return;
    pthread_mutex_lock(&events_lock);
    *slot_of(slot.event) = slot;
    pthread_mutex_unlock(&events_lock);
}

static void on_stream_wait(const pti_call *call)
{
    stream_mark waiter;
    stream_mark awaited;
    if (!has_succeeded(call) || !find_event(parameter(call, 1), &awaited) ||
        !mark_stream(call, parameter(call, 0), &waiter) || waiter.stream == awaited.stream)
        return;
    int64_t time = now();
    spool_record(&(trace_record){.type = RECORD_STREAM_WAIT,
                                 .start = time,
                                 .end = time,
                                 .gpu = (int16_t)gpu_of(call->context),
                                 .stream = waiter.stream,
                                 .order = waiter.order,
                                 .awaited = awaited});
}

static void record_host_wait(const pti_call *call, stream_mark awaited)
{
    spool_record(&(trace_record){.type = RECORD_HOST_WAIT,
                                 .start = (int64_t)*call->scratch,
                                 .end = now(),
                                 .gpu = (int16_t)gpu_of(call->context),
                                 .order = call->correlation,
                                 .awaited = awaited});
}

/* Both leave the time at which the wait began in the call's scratch word. */
static bool ends_wait(const pti_call *call)
{
    if (call->site == PTI_API_ENTER)
        *call->scratch = (uint64_t)now();
    return has_succeeded(call);
}

static bool ends_polling(const pti_call *call)
{
    if (call->site != PTI_API_EXIT)
        return false;
    uintptr_t handle = parameter(call, 0);
    if (has_succeeded(call) && latest_poll.handle != handle)
        return false;
    int64_t time = now();
    bool continues = latest_poll.handle == handle && time - latest_poll.last < MAX_POLL_PAUSE;
    *call->scratch = (uint64_t)(continues ? latest_poll.first : time);
    latest_poll = (polling){handle, (int64_t)*call->scratch, has_succeeded(call) ? 0 : time};
    return continues && has_succeeded(call);
}

static void wait_for_event(const pti_call *call)
{
    stream_mark awaited;
    if (find_event(parameter(call, 0), &awaited))
        record_host_wait(call, awaited);
}

static void wait_for_stream(const pti_call *call)
{
    stream_mark awaited;
    if (mark_stream(call, parameter(call, 0), &awaited))
        record_host_wait(call, awaited);
}

static void on_event_synchronize(const pti_call *call)
{
    if (ends_wait(call))
        wait_for_event(call);
}

static void on_event_query(const pti_call *call)
{
    if (ends_polling(call))
        wait_for_event(call);
}

static void on_stream_synchronize(const pti_call *call)
{
    if (ends_wait(call))
        wait_for_stream(call);
}

static void on_stream_query(const pti_call *call)
{
    if (ends_polling(call))
        wait_for_stream(call);
}

static void on_context_synchronize(const pti_call *call)
{
    if (ends_wait(call))
        record_host_wait(call, (stream_mark){EVERY_STREAM, call->correlation});
}

/* ---- Dispatch ---- */

#define HANDLER_ENTRY(name, id, handler) [id] = (handler),
static void (*const handlers[])(const pti_call *) = {WATCHED_CALLS(HANDLER_ENTRY)};

static void dispatch(void *user, uint32_t domain, uint32_t id, const void *call)
{
    (void)user;
    if (domain == PTI_CB_DOMAIN_DRIVER_API && id < COUNT_OF(handlers) && handlers[id])
        handlers[id](call);
}

ferry_status calls_subscribe(void)
{
    void *subscriber;
    TRY(cupti_check(cupti.Subscribe(&subscriber, dispatch, NULL), "cuptiSubscribe"));
    /* An older CUPTI refuses the calls that it does not know. */
    for (uint32_t id = 0; id < COUNT_OF(handlers); id++)
        if (handlers[id])
            cupti.EnableCallback(1, subscriber, PTI_CB_DOMAIN_DRIVER_API, id);
    return FERRY_OK;
}

uint64_t calls_host_copies(void)
{
    return host_copies;
}
