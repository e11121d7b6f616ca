/*
 * The part of CUPTI's ABI that the tracer uses, so that it builds without the toolkit. Records
 * grow at their ends from one version to the next, so only their leading fields are declared.
 * A test holds these declarations against cupti.h where that exists.
 */
#ifndef FERRY_PRELOAD_CUPTI_CUPTI_H
#define FERRY_PRELOAD_CUPTI_CUPTI_H

#include <gpuferry.h>

/* clang-format off */

/* X(name without CUPTI_, value) */
#define CUPTI_CONSTANTS(X) \
    X(SUCCESS, 0) \
    X(ERROR_MAX_LIMIT_REACHED, 12) \
    X(ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, 39) \
    X(CB_DOMAIN_DRIVER_API, 1) \
    X(API_ENTER, 0) \
    X(API_EXIT, 1) \
    X(ACTIVITY_KIND_MEMCPY, 1) \
    X(ACTIVITY_KIND_MEMSET, 2) \
    X(ACTIVITY_KIND_CONCURRENT_KERNEL, 10) \
    X(ACTIVITY_KIND_MEMCPY2, 22) \
    X(ACTIVITY_MEMCPY_KIND_HTOD, 1) \
    X(ACTIVITY_MEMCPY_KIND_DTOH, 2) \
    X(ACTIVITY_MEMCPY_KIND_HTOA, 3) \
    X(ACTIVITY_MEMCPY_KIND_ATOH, 4) \
    X(ACTIVITY_MEMCPY_KIND_DTOD, 8) \
    X(ACTIVITY_MEMCPY_KIND_HTOH, 9) \
    X(ACTIVITY_MEMCPY_KIND_PTOP, 10) \
    X(ACTIVITY_MEMORY_KIND_PAGEABLE, 1) \
    X(ACTIVITY_MEMORY_KIND_PINNED, 2) \
    X(ACTIVITY_MEMORY_KIND_DEVICE, 3) \
    X(ACTIVITY_MEMORY_KIND_MANAGED, 5) \
    X(ACTIVITY_MEMORY_KIND_MANAGED_STATIC, 7) \
    X(ACTIVITY_FLAG_MEMCPY_ASYNC, 1) \
    X(ACTIVITY_FLAG_FLUSH_FORCED, 1)

/* X(driver function, callback id, its handler in calls.c). No launch is among them. */
#define WATCHED_CALLS(X) \
    X(cuMemcpy, 305, on_copy) \
    X(cuMemcpy_ptds, 408, on_copy) \
    X(cuMemcpyAsync, 306, on_copy) \
    X(cuMemcpyAsync_ptsz, 418, on_copy) \
    X(cuMemcpyHtoD_v2, 276, on_host_copy) \
    X(cuMemcpyHtoD_v2_ptds, 397, on_host_copy) \
    X(cuMemcpyHtoDAsync_v2, 277, on_host_copy) \
    X(cuMemcpyHtoDAsync_v2_ptsz, 421, on_host_copy) \
    X(cuMemcpyDtoH_v2, 278, on_host_copy) \
    X(cuMemcpyDtoH_v2_ptds, 398, on_host_copy) \
    X(cuMemcpyDtoHAsync_v2, 279, on_host_copy) \
    X(cuMemcpyDtoHAsync_v2_ptsz, 422, on_host_copy) \
    X(cuMemcpy2D_v2, 287, on_rectangle_copy) \
    X(cuMemcpy2D_v2_ptds, 405, on_rectangle_copy) \
    X(cuMemcpy2DUnaligned_v2, 288, on_rectangle_copy) \
    X(cuMemcpy2DUnaligned_v2_ptds, 406, on_rectangle_copy) \
    X(cuMemcpy2DAsync_v2, 289, on_rectangle_copy) \
    X(cuMemcpy2DAsync_v2_ptsz, 424, on_rectangle_copy) \
    X(cuMemHostAlloc, 39, on_host_alloc) \
    X(cuMemAllocHost_v2, 294, on_host_alloc) \
    X(cuMemHostRegister_v2, 379, on_host_register) \
    X(cuCtxEnablePeerAccess, 313, on_peer_access) \
    X(cuStreamBeginCapture_v2, 539, on_capture) \
    X(cuStreamBeginCapture_v2_ptsz, 540, on_capture) \
    X(cuStreamBeginCaptureToGraph, 720, on_capture) \
    X(cuStreamBeginCaptureToGraph_ptsz, 721, on_capture) \
    X(cuEventRecord, 119, on_event_record) \
    X(cuEventRecord_ptsz, 441, on_event_record) \
    X(cuEventRecordWithFlags, 587, on_event_record) \
    X(cuEventRecordWithFlags_ptsz, 588, on_event_record) \
    X(cuStreamWaitEvent, 295, on_stream_wait) \
    X(cuStreamWaitEvent_ptsz, 436, on_stream_wait) \
    X(cuEventSynchronize, 121, on_event_synchronize) \
    X(cuEventQuery, 120, on_event_query) \
    X(cuStreamSynchronize, 126, on_stream_synchronize) \
    X(cuStreamSynchronize_ptsz, 440, on_stream_synchronize) \
    X(cuStreamQuery, 125, on_stream_query) \
    X(cuStreamQuery_ptsz, 439, on_stream_query) \
    X(cuCtxSynchronize, 17, on_context_synchronize) \
    X(cuCtxSynchronize_v2, 800, on_context_synchronize)

/* clang-format on */

#define DECLARE_CONSTANT(name, value) PTI_##name = (value),
#define DECLARE_CALL(name, id, handler) CALL_##name = (id),
enum { CUPTI_CONSTANTS(DECLARE_CONSTANT) };
enum { WATCHED_CALLS(DECLARE_CALL) };

/* What copies, peer copies, memsets and kernels share. */
typedef struct pti_activity {
    uint32_t kind;
    uint8_t copy_kind, src_kind, dst_kind, flags; /* copies only */
    uint64_t bytes;                               /* not for kernels */
    uint64_t start, end;
} pti_activity;

/* Also a memset. */
typedef struct pti_copy {
    pti_activity head;
    uint32_t device, context, stream, correlation;
} pti_copy;

typedef struct pti_peer_copy {
    pti_activity head;
    uint32_t device, context, stream;
    uint32_t src_device, src_context, dst_device, dst_context;
    uint32_t correlation;
} pti_peer_copy;

typedef struct pti_kernel {
    pti_activity head;
    uint64_t completed;
    uint32_t device, context, stream;
    uint32_t launch_shape[10];
    uint32_t correlation;
    int64_t grid;
    const char *name;
} pti_kernel;

typedef struct pti_call {
    uint32_t site;
    const char *function;
    const void *parameters;
    const uint32_t *result; /* at the exit */
    const char *symbol;
    void *context;
    uint32_t context_id;
    uint64_t *scratch; /* kept from the entry to the exit */
    uint32_t correlation;
} pti_call;

typedef void pti_callback(void *user, uint32_t domain, uint32_t id, const void *call);
typedef void pti_buffer_request(uint8_t **buffer, size_t *size, size_t *max_records);
typedef void pti_buffer_done(void *context, uint32_t stream, uint8_t *buffer, size_t size,
                             size_t filled);

/* clang-format off */

/* X(name without cupti, parameters...) */
#define CUPTI_FUNCTIONS(X) \
    X(GetResultString, uint32_t, const char **) \
    X(GetTimestamp, uint64_t *) \
    X(GetDeviceId, void *, uint32_t *) \
    X(GetStreamIdEx, void *, void *, uint8_t, uint32_t *) \
    X(Subscribe, void **, pti_callback *, void *) \
    X(EnableCallback, uint32_t, void *, uint32_t, uint32_t) \
    X(ActivityRegisterCallbacks, pti_buffer_request *, pti_buffer_done *) \
    X(ActivityEnable, uint32_t) \
    X(ActivityGetNextRecord, uint8_t *, size_t, pti_activity **) \
    X(ActivityGetNumDroppedRecords, void *, uint32_t, size_t *) \
    X(ActivityFlushAll, uint32_t)

/* clang-format on */

#define DECLARE_FUNCTION(name, ...) uint32_t (*name)(__VA_ARGS__);
typedef struct cupti_functions {
    CUPTI_FUNCTIONS(DECLARE_FUNCTION)
} cupti_functions;

extern cupti_functions cupti;

/* Fills in `cupti`, from the copy that the program has loaded or ships if there is one. */
ferry_status cupti_load(int driver_version);

ferry_status cupti_check(uint32_t result, const char *call);

#endif
