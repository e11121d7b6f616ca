/* What the files of the CUDA back end share. */
#ifndef FERRY_BACKEND_CUDA_INTERNAL_H
#define FERRY_BACKEND_CUDA_INTERNAL_H

#include <pthread.h>

#include "backend/backend.h"
#include "backend/cuda/driver.h"
#include "base/error.h"

typedef enum context_origin { CONTEXT_PRIMARY, CONTEXT_CALLERS, CONTEXT_PRIVATE } context_origin;

typedef struct cuda_endpoint {
    endpoint base;
    context_origin origin;
    bool sees_host_addresses; /* registered memory has one address for it and the CPU */
    pthread_mutex_t lock;     /* of the members below */
    CUmemoryPool pool;        /* for FERRY_MEMORY_POOL, made on first use */
    CUmodule modules[MODULE_COUNT];
    CUresult module_errors[MODULE_COUNT];
    CUfunction functions[KERNEL_COUNT];
} cuda_endpoint;

typedef struct cuda_queue {
    cuda_endpoint *endpoint;
    CUstream stream;
} cuda_queue;

static inline CUdevice cuda_ordinal(const endpoint *at)
{
    return (CUdevice)(intptr_t)at->device->native;
}

/* Under unified addressing a CUdeviceptr and a pointer are one number. */
static inline void *cuda_as_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static inline void *cuda_native_device(CUdevice ordinal)
{
    return cuda_as_pointer((CUdeviceptr)ordinal);
}

static inline CUdeviceptr cuda_address(place where)
{
    return (CUdeviceptr)(uintptr_t)where.base + where.offset;
}

/* The thread's driver state, put back by cuda_leave(). */
typedef struct cuda_scope {
    bool pushed;
    CUstreamCaptureMode mode;
} cuda_scope;

/* Makes `context` current, in a capture mode that cannot spoil the application's captures. */
ferry_status cuda_enter(CUcontext context, cuda_scope *scope);

/* Returns `status`, so that `return cuda_leave(&scope, CUDA_CALL(...))` reads as one step. */
ferry_status cuda_leave(cuda_scope *scope, ferry_status status);

/* Runs one driver call within an endpoint's context, and returns from the calling function. */
#define RETURN_CUDA_CALL(at, member, ...)                           \
    do {                                                            \
        cuda_scope scope_;                                          \
        TRY(cuda_enter((at)->native, &scope_));                     \
        return cuda_leave(&scope_, CUDA_CALL(member, __VA_ARGS__)); \
    } while (0)

/* memory.c */
ferry_status cuda_free_bytes(endpoint *at, size_t *bytes);
ferry_status cuda_allocate(allocation *out);
void cuda_release(allocation *memory);
ferry_status cuda_inspect(allocation *out, void *native_queue, owner *whose);
ferry_status cuda_pin_new(pinning *out);
ferry_status cuda_pin_adopt(pinning *out);
void cuda_unpin(pinning *pinned);
/*
 * Kernels reach pool and cuMemCreate memory only by grants of its own. gpuferry grants access only
 * to cuMemCreate memory that it allocated: a grant on a pool has been reported to make peer writes
 * deliver zeros.
 */
bool cuda_access_granted(const allocation *memory, CUdevice to);
ferry_status cuda_grant_access(const allocation *memory, CUdevice to);
bool cuda_allocated_here(const allocation *memory);

/* free_memory.c */
bool cuda_free_bytes_of_device(const device *on, size_t *bytes);

/* queue.c */
ferry_status cuda_queue_create(endpoint *at, queue **out);
void cuda_queue_destroy(queue *handle);
ferry_status cuda_queue_poll(queue *handle, bool *idle);
ferry_status cuda_queue_finish(queue *handle);
ferry_status cuda_queue_signal(queue *handle, fence *f);
ferry_status cuda_queue_wait(queue *handle, fence *f);
ferry_status cuda_fence_create(endpoint *at, fence **out);
void cuda_fence_destroy(fence *handle);
ferry_status cuda_fence_poll(fence *handle, bool *reached);
ferry_status cuda_stream_inspect(void *stream, const endpoint *near, owner *whose, bool *capturing);
ferry_status cuda_stream_signal(endpoint *at, void *stream, fence *f);
ferry_status cuda_stream_wait(endpoint *at, void *stream, fence *f);
ferry_status cuda_stream_wait_flag(endpoint *at, void *stream, uint64_t address, uint32_t value);
ferry_status cuda_stream_capture_id(endpoint *at, void *stream, uint64_t *id);
ferry_status cuda_graph_attach(endpoint *at, void *stream, void (*on_gone)(void *), void *argument);
ferry_status cuda_copy_rectangle(queue *handle, place dst, place src, const rectangle *area);
ferry_status cuda_copy(queue *handle, place dst, place src, size_t size);

/* peer.c */
const char *cuda_peer_obstacle(const endpoint *src, const allocation *dst);
ferry_status cuda_peer_connect(endpoint *src, const allocation *dst);
const char *cuda_peer_kernel_obstacle(const endpoint *own, const allocation *remote);
/* Drops the records of an endpoint that is closing, and leaves the access on. */
void cuda_peer_forget(const endpoint *closing);
void cuda_peer_disconnect(endpoint *src, endpoint *dst);

/* ipc.c */
ferry_status cuda_ipc_export(const allocation *memory, ipc_handle *out);
ferry_status cuda_ipc_open(const ipc_handle *ipc, allocation *out);
void cuda_ipc_close(allocation *memory);

/* launch.c */
ferry_status cuda_module_load(endpoint *base, module_id module);
ferry_status cuda_stream_launch(endpoint *at, void *stream, const launch *call);
ferry_status cuda_kernel_address(endpoint *at, place where, uint64_t *address);
ferry_status cuda_launch(queue *handle, const launch *call);

#endif
