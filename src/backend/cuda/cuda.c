/* CUDA devices and contexts, and the back end's table. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/internal.h"

ferry_status cuda_enter(CUcontext context, cuda_scope *scope)
{
    CUcontext current = NULL;
    cu.CtxGetCurrent(&current);
    *scope = (cuda_scope){.pushed = current != context, .mode = CU_STREAM_CAPTURE_MODE_RELAXED};
    if (scope->pushed)
        TRY(CUDA_CALL(CtxPushCurrent, context));
    cu.ThreadExchangeStreamCaptureMode(&scope->mode);
    return FERRY_OK;
}

ferry_status cuda_leave(cuda_scope *scope, ferry_status status)
{
    CUcontext popped;
    cu.ThreadExchangeStreamCaptureMode(&scope->mode);
    if (scope->pushed)
        cu.CtxPopCurrent(&popped);
    return status;
}

static int attribute(CUdevice ordinal, CUdevice_attribute which)
{
    int value = 0;
    return cu.DeviceGetAttribute(&value, which, ordinal) == CUDA_SUCCESS ? value : 0;
}

/* The API level stays the same across many driver releases, so add the kernel module's version. */
static void describe_driver(char *text, size_t size)
{
    int level = 0;
    cu.DriverGetVersion(&level);
    char release[32] = "";
    FILE *file = fopen("/sys/module/nvidia/version", "re");
    if (file) {
        if (fscanf(file, "%31s", release) != 1)
            *release = '\0';
        fclose(file);
    }
    snprintf(text, size, "CUDA %d.%d%s%s", level / 1000, level % 1000 / 10, *release ? ", " : "",
             release);
}

static ferry_status describe(int index, device *out)
{
    CUdevice ordinal;
    CUuuid uuid;
    size_t memory;
    TRY(CUDA_CALL(DeviceGet, &ordinal, index));
    TRY(CUDA_CALL(DeviceGetName, out->model, sizeof out->model, ordinal));
    TRY(CUDA_CALL(DeviceGetUuid, &uuid, ordinal));
    TRY(CUDA_CALL(DeviceTotalMem, &memory, ordinal));
    if (cu.DeviceGetPCIBusId(out->pci, sizeof out->pci, ordinal) != CUDA_SUCCESS)
        *out->pci = '\0';
    for (char *c = out->pci; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    device_set_uuid(out, (const unsigned char *)uuid.bytes);
    describe_driver(out->driver, sizeof out->driver);
    out->native = cuda_native_device(ordinal);
    out->context_group = out;
    out->index_in_driver = (uint32_t)index;
    out->memory_bytes = memory;
    out->kind = FERRY_DEVICE_GPU;
    out->exclusive = attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) != CU_COMPUTEMODE_DEFAULT;
    return FERRY_OK;
}

static void expose(const char *uuid, const char *other_uuid)
{
    char list[128];
    bool same = strcmp(uuid, other_uuid) == 0;
    snprintf(list, sizeof list, "GPU-%s%s%s", uuid, same ? "" : ",GPU-", same ? "" : other_uuid);
    setenv("CUDA_VISIBLE_DEVICES", list, 1);
}

static ferry_status discover(device **devices, size_t *count)
{
    TRY(cuda_driver_load());
    int found = 0;
    CUresult result = cu.Init(0);
    if (result == CUDA_SUCCESS)
        TRY(CUDA_CALL(DeviceGetCount, &found));
    else if (result != CUDA_ERROR_NO_DEVICE)
        return cuda_check(result, "cuInit");
    if (found == 0)
        return fail(FERRY_NOT_FOUND, "the CUDA driver sees no device");

    device *list = calloc((size_t)found, sizeof *list);
    if (!list)
        return fail(FERRY_NO_MEMORY, "no memory for the list of CUDA devices");
    for (int i = 0; i < found; i++) {
        ferry_status status = describe(i, &list[i]);
        if (status != FERRY_OK) {
            free(list);
            return status;
        }
    }
    *devices = list;
    *count = (size_t)found;
    return FERRY_OK;
}

/* Retaining an inactive primary context would create it, at a cost of hundreds of MiB. */
static bool retain_if_primary(CUdevice ordinal, CUcontext context)
{
    unsigned flags;
    int active = 0;
    CUcontext primary;
    if (cu.DevicePrimaryCtxGetState(ordinal, &flags, &active) != CUDA_SUCCESS || !active ||
        cu.DevicePrimaryCtxRetain(&primary, ordinal) != CUDA_SUCCESS)
        return false;
    if (primary != context)
        cu.DevicePrimaryCtxRelease(ordinal);
    return primary == context;
}

static ferry_status acquire_context(cuda_endpoint *at, void *wanted)
{
    CUdevice ordinal = cuda_ordinal(&at->base);
    CUcontext context = wanted;
    if (!wanted) {
        at->origin = CONTEXT_PRIMARY;
        TRY(CUDA_CALL(DevicePrimaryCtxRetain, &context, ordinal));
    } else if (wanted == PRIVATE_CONTEXT) {
        at->origin = CONTEXT_PRIVATE;
        TRY(CUDA_CALL(CtxCreate, &context, 0, ordinal));
        cu.CtxPopCurrent(&context);
    } else {
        at->origin = retain_if_primary(ordinal, context) ? CONTEXT_PRIMARY : CONTEXT_CALLERS;
    }
    at->base.native = context;
    at->base.life = at->origin == CONTEXT_PRIMARY ? ENDPOINT_DEFAULT : ENDPOINT_BORROWED;
    return FERRY_OK;
}

static ferry_status endpoint_open(const device *on, void *native_context, const settings *config,
                                  endpoint **out)
{
    (void)config;
    cuda_endpoint *at = calloc(1, sizeof *at);
    if (!at)
        return fail(FERRY_NO_MEMORY, "no memory for a CUDA endpoint");
    /* Events link any two contexts, and portable pinning serves them all. */
    at->base =
        (endpoint){.backend = &cuda_backend,
                   .device = on,
                   .link_domain = &cuda_backend,
                   .pin_domain = &cuda_backend,
                   .capabilities = CAN_HAND_OUT_POINTERS | CAN_PIN_ANY_MEMORY | CAN_SEE_ALL_ERRORS};
    if (attribute(cuda_ordinal(&at->base), CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY))
        at->base.capabilities |= CAN_REACH_HOST_MEMORY;
    if (!attribute(cuda_ordinal(&at->base), CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT))
        at->base.capabilities |= CAN_SPIN;
    at->base.multiprocessors =
        (uint32_t)attribute(cuda_ordinal(&at->base), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    at->sees_host_addresses = attribute(
        cuda_ordinal(&at->base), CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM);
    ferry_status status = acquire_context(at, native_context);
    if (status != FERRY_OK) {
        free(at);
        return status;
    }
    pthread_mutex_init(&at->lock, NULL);
    *out = &at->base;
    return FERRY_OK;
}

static void endpoint_close(endpoint *base)
{
    cuda_endpoint *at = (cuda_endpoint *)base;
    cuda_peer_forget(base);
    cuda_scope scope;
    if (cuda_enter(base->native, &scope) == FERRY_OK) {
        for (size_t i = 0; i < MODULE_COUNT; i++) {
            if (at->modules[i])
                cu.ModuleUnload(at->modules[i]);
        }
        if (at->pool)
            cu.MemPoolDestroy(at->pool);
        cuda_leave(&scope, FERRY_OK);
    }
    if (at->origin == CONTEXT_PRIMARY)
        cu.DevicePrimaryCtxRelease(cuda_ordinal(base));
    else if (at->origin == CONTEXT_PRIVATE)
        cu.CtxDestroy(base->native);
    pthread_mutex_destroy(&at->lock);
    free(at);
}

static bool shares_memory(const endpoint *a, const endpoint *b)
{
    return a->device == b->device;
}

const backend cuda_backend = {
    .api = FERRY_API_CUDA,
    .prefix = "cuda",
    .discover = discover,
    .expose = expose,
    .free_bytes_of_device = cuda_free_bytes_of_device,
    .endpoint_open = endpoint_open,
    .endpoint_close = endpoint_close,
    .free_bytes = cuda_free_bytes,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .inspect = cuda_inspect,
    .pin_new = cuda_pin_new,
    .pin_adopt = cuda_pin_adopt,
    .unpin = cuda_unpin,
    .queue_create = cuda_queue_create,
    .queue_destroy = cuda_queue_destroy,
    .queue_poll = cuda_queue_poll,
    .queue_finish = cuda_queue_finish,
    .queue_signal = cuda_queue_signal,
    .queue_wait = cuda_queue_wait,
    .fence_create = cuda_fence_create,
    .fence_destroy = cuda_fence_destroy,
    .fence_poll = cuda_fence_poll,
    .stream_inspect = cuda_stream_inspect,
    .stream_signal = cuda_stream_signal,
    .stream_wait = cuda_stream_wait,
    .stream_launch = cuda_stream_launch,
    .stream_wait_flag = cuda_stream_wait_flag,
    .stream_capture_id = cuda_stream_capture_id,
    .kernel_address = cuda_kernel_address,
    .graph_attach = cuda_graph_attach,
    .copy = cuda_copy,
    .copy_rectangle = cuda_copy_rectangle,
    .shares_memory = shares_memory,
    .peer_obstacle = cuda_peer_obstacle,
    .peer_connect = cuda_peer_connect,
    .peer_disconnect = cuda_peer_disconnect,
    .peer_kernel_obstacle = cuda_peer_kernel_obstacle,
    .peer_copy = cuda_copy,
    .ipc_export = cuda_ipc_export,
    .ipc_open = cuda_ipc_open,
    .ipc_close = cuda_ipc_close,
    .module_load = cuda_module_load,
    .launch = cuda_launch,
};
