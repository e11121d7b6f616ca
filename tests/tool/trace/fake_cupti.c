#include "tool/trace/fake_cupti.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Longer than any record that the tracer declares, as the real ones are. */
enum { RECORD_SIZE = 208, MAX_RECORDS = 1024, MAX_CALL_IDS = 1024, INVALID_PARAMETER = 1 };

/* NOLINTBEGIN(readability-non-const-parameter): CUPTI's signatures. */
#define DECLARE_EXPORT(name, ...) uint32_t cupti##name(__VA_ARGS__);
CUPTI_FUNCTIONS(DECLARE_EXPORT)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t queued[MAX_RECORDS][RECORD_SIZE];
static size_t queued_count;
static uint64_t enabled_kinds;
static bool enabled_calls[MAX_CALL_IDS];
static pti_callback *callback;
static pti_buffer_request *request_buffer;
static pti_buffer_done *return_buffer;
static atomic_size_t dropped, flushes;
static uint64_t current_time;

void fake_cupti_record(const pti_activity *record, size_t size)
{
    pthread_mutex_lock(&lock);
    if (queued_count == MAX_RECORDS)
        dropped++;
    else if (enabled_kinds >> record->kind & 1)
        memcpy(queued[queued_count++], record, size);
    pthread_mutex_unlock(&lock);
}

void fake_cupti_call(uint32_t id, const uintptr_t *parameters, uint32_t order, uint32_t result)
{
    uint64_t scratch = 0;
    pti_call call = {
        .function = "", .parameters = parameters, .scratch = &scratch, .correlation = order};
    if (!enabled_calls[id])
        return;
    callback(NULL, PTI_CB_DOMAIN_DRIVER_API, id, &call);
    call.site = PTI_API_EXIT;
    call.result = &result;
    callback(NULL, PTI_CB_DOMAIN_DRIVER_API, id, &call);
}

void fake_cupti_set_time(uint64_t time)
{
    current_time = time;
}

void fake_cupti_drop(size_t count)
{
    dropped += count;
}

void fake_cupti_await_flush(void)
{
    for (size_t target = flushes + 2; flushes < target;)
        usleep(1000);
}

uint32_t cuptiGetResultString(uint32_t result, const char **text)
{
    *text = result == PTI_SUCCESS ? "CUPTI_SUCCESS" : "CUPTI_ERROR_OF_THE_STAND_IN";
    return PTI_SUCCESS;
}

uint32_t cuptiGetTimestamp(uint64_t *time)
{
    *time = current_time;
    return PTI_SUCCESS;
}

uint32_t cuptiGetDeviceId(void *context, uint32_t *device)
{
    *device = (uint32_t)(uintptr_t)context;
    return PTI_SUCCESS;
}

uint32_t cuptiGetStreamIdEx(void *context, void *stream, uint8_t per_thread, uint32_t *id)
{
    (void)context, (void)per_thread;
    *id = (uint32_t)(uintptr_t)stream;
    return PTI_SUCCESS;
}

uint32_t cuptiSubscribe(void **subscriber, pti_callback *function, void *user)
{
    const char *failure = getenv("FAKE_CUPTI_SUBSCRIBE_RESULT");
    *subscriber = user;
    callback = function;
    return failure ? (uint32_t)strtoul(failure, NULL, 10) : PTI_SUCCESS;
}

uint32_t cuptiEnableCallback(uint32_t enable, void *subscriber, uint32_t domain, uint32_t id)
{
    (void)subscriber;
    if (domain != PTI_CB_DOMAIN_DRIVER_API || id >= MAX_CALL_IDS)
        return INVALID_PARAMETER;
    enabled_calls[id] = enable;
    return PTI_SUCCESS;
}

uint32_t cuptiActivityRegisterCallbacks(pti_buffer_request *request, pti_buffer_done *done)
{
    request_buffer = request;
    return_buffer = done;
    return PTI_SUCCESS;
}

uint32_t cuptiActivityEnable(uint32_t kind)
{
    enabled_kinds |= UINT64_C(1) << kind;
    return PTI_SUCCESS;
}

uint32_t cuptiActivityGetNextRecord(uint8_t *buffer, size_t filled, pti_activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + RECORD_SIZE : buffer;
    if (next >= buffer + filled)
        return PTI_ERROR_MAX_LIMIT_REACHED;
    *record = (pti_activity *)next;
    return PTI_SUCCESS;
}

uint32_t cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count)
{
    (void)context, (void)stream;
    *count = atomic_exchange(&dropped, 0);
    return PTI_SUCCESS;
}

/* Backwards, since CUPTI promises no order. */
uint32_t cuptiActivityFlushAll(uint32_t flags)
{
    (void)flags;
    uint8_t *buffer;
    size_t size;
    size_t max_records;
    size_t filled = 0;
    request_buffer(&buffer, &size, &max_records);
    pthread_mutex_lock(&lock);
    for (; queued_count > 0 && filled + RECORD_SIZE <= size; filled += RECORD_SIZE)
        memcpy(buffer + filled, queued[--queued_count], RECORD_SIZE);
    pthread_mutex_unlock(&lock);
    return_buffer(NULL, 0, buffer, size, filled);
    flushes++;
    return PTI_SUCCESS;
}
/* NOLINTEND(readability-non-const-parameter) */
