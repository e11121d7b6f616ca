#include "preload/cupti/activities.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"
#include "preload/cupti/addresses.h"
#include "preload/cupti/cupti.h"
#include "preload/cupti/spool.h"

/* CUPTI holds a buffer back while any of its work is unfinished, so a crash loses about one. */
#define BUFFER_SIZE (512 * KIB)
/* The driver takes a pageable upload of up to this size without making the caller wait. */
#define MAX_INLINE_COPY (64 * KIB)

enum { MAX_FREE_BUFFERS = 8 };

static atomic_uint_fast64_t host_copies;

/* A fresh buffer would cost the launching thread a page fault for every twenty kernels. */
static _Atomic(uint8_t *) free_buffers[MAX_FREE_BUFFERS];

static bool uses_memory(const pti_activity *copy, uint8_t kind)
{
    return copy->src_kind == kind || copy->dst_kind == kind;
}

static void describe_host_side(const pti_activity *copy, trace_record *record)
{
    bool to_host = record->dst == RECORD_HOST;
    bool pageable = uses_memory(copy, PTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
    copy_call call;
    if (addresses_find_call(record->order, &call))
        record->host_address = to_host ? call.dst : call.src;
    if (pageable)
        record->flags |= COPY_PAGEABLE;
    else if (addresses_is_own(record->host_address))
        record->flags |= COPY_OWN;
    if (!(copy->flags & PTI_ACTIVITY_FLAG_MEMCPY_ASYNC) ||
        (pageable && (to_host || copy->bytes > MAX_INLINE_COPY)))
        record->flags |= COPY_BLOCKING;
    host_copies++;
}

static trace_record from_memset(const pti_copy *fill)
{
    return (trace_record){.type = RECORD_MEMSET,
                          .bytes = fill->head.bytes,
                          .gpu = (int16_t)fill->device,
                          .stream = fill->stream,
                          .order = fill->correlation};
}

static trace_record from_copy(const pti_copy *copy)
{
    trace_record record = from_memset(copy);
    record.type = RECORD_COPY;
    record.src = record.dst = record.gpu;
    uint8_t kind = copy->head.copy_kind;
    bool within_host = kind == PTI_ACTIVITY_MEMCPY_KIND_HTOH;
    if (within_host || kind == PTI_ACTIVITY_MEMCPY_KIND_HTOD ||
        kind == PTI_ACTIVITY_MEMCPY_KIND_HTOA)
        record.src = RECORD_HOST;
    if (within_host || kind == PTI_ACTIVITY_MEMCPY_KIND_DTOH ||
        kind == PTI_ACTIVITY_MEMCPY_KIND_ATOH)
        record.dst = RECORD_HOST;
    if (uses_memory(&copy->head, PTI_ACTIVITY_MEMORY_KIND_MANAGED) ||
        uses_memory(&copy->head, PTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC))
        record.flags = COPY_MANAGED;
    if (record.src == RECORD_HOST || record.dst == RECORD_HOST)
        describe_host_side(&copy->head, &record);
    return record;
}

static trace_record from_peer_copy(const pti_peer_copy *copy)
{
    return (trace_record){.type = RECORD_COPY,
                          .bytes = copy->head.bytes,
                          .gpu = (int16_t)copy->device,
                          .src = (int16_t)copy->src_device,
                          .dst = (int16_t)copy->dst_device,
                          .stream = copy->stream,
                          .order = copy->correlation};
}

static trace_record from_kernel(const pti_kernel *kernel)
{
    return (trace_record){.type = RECORD_KERNEL,
                          .gpu = (int16_t)kernel->device,
                          .stream = kernel->stream,
                          .order = kernel->correlation,
                          .name = spool_name(kernel->name)};
}

static void take_activity(const pti_activity *activity)
{
    trace_record record;
    if (activity->kind == PTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        record = from_kernel((const pti_kernel *)activity);
    else if (activity->kind == PTI_ACTIVITY_KIND_MEMCPY)
        record = from_copy((const pti_copy *)activity);
    else if (activity->kind == PTI_ACTIVITY_KIND_MEMCPY2)
        record = from_peer_copy((const pti_peer_copy *)activity);
    else if (activity->kind == PTI_ACTIVITY_KIND_MEMSET)
        record = from_memset((const pti_copy *)activity);
    else
        return;
    record.start = (int64_t)activity->start;
    record.end = (int64_t)activity->end;
    /* Work that was still running at the last flush has no times. */
    if (record.start <= 0 || record.end < record.start)
        spool_count_dropped(1);
    else
        spool_record(&record);
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = NULL;
    for (size_t i = 0; i < MAX_FREE_BUFFERS && !*buffer; i++)
        *buffer = atomic_exchange(&free_buffers[i], NULL);
    if (!*buffer)
        *buffer = malloc(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *max_records = 0;
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled)
{
    (void)size;
    pti_activity *activity = NULL;
    while (filled && cupti.ActivityGetNextRecord(buffer, filled, &activity) == PTI_SUCCESS)
        take_activity(activity);
    for (size_t i = 0; i < MAX_FREE_BUFFERS && buffer; i++)
        buffer = atomic_exchange(&free_buffers[i], buffer);
    free(buffer);
    size_t dropped = 0;
    if (cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) == PTI_SUCCESS)
        spool_count_dropped(dropped);
}

ferry_status activities_start(void)
{
    static const uint32_t kinds[] = {PTI_ACTIVITY_KIND_MEMCPY, PTI_ACTIVITY_KIND_MEMCPY2,
                                     PTI_ACTIVITY_KIND_MEMSET, PTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    TRY(cupti_check(cupti.ActivityRegisterCallbacks(give_buffer, take_buffer),
                    "cuptiActivityRegisterCallbacks"));
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        TRY(cupti_check(cupti.ActivityEnable(kinds[i]), "cuptiActivityEnable"));
    return FERRY_OK;
}

uint64_t activities_host_copies(void)
{
    return host_copies;
}
