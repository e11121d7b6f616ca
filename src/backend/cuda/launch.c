/* Loading and launching the library's PTX. */
#include "backend/cuda/internal.h"

/* Every function is fetched now: loading one later could wait on a kernel that is spinning. */
static CUresult load(cuda_endpoint *at, module_id module)
{
    CUresult result = cu.ModuleLoadData(&at->modules[module], kernel_modules[module].ptx);
    for (size_t k = 0; k < KERNEL_COUNT && result == CUDA_SUCCESS; k++) {
        if (kernel_table[k].module == module)
            result =
                cu.ModuleGetFunction(&at->functions[k], at->modules[module], kernel_table[k].name);
    }
    return result;
}

ferry_status cuda_module_load(endpoint *base, module_id module)
{
    if (!*kernel_modules[module].ptx)
        return fail(FERRY_UNSUPPORTED, "gpuferry was built without clang or nvcc, so it has no "
                                       "CUDA kernels");
    cuda_endpoint *at = (cuda_endpoint *)base;
    ferry_status status = FERRY_OK;
    pthread_mutex_lock(&at->lock);
    if (!at->modules[module] && !at->module_errors[module]) {
        cuda_scope scope;
        status = cuda_enter(base->native, &scope);
        if (status == FERRY_OK) {
            at->module_errors[module] = load(at, module);
            cuda_leave(&scope, FERRY_OK);
        }
    }
    CUresult result = at->module_errors[module];
    pthread_mutex_unlock(&at->lock);
    if (cuda_check(result, "cuModuleLoadData") != FERRY_OK)
        return fail(FERRY_UNSUPPORTED, "the kernels do not load on %s: %s", base->device->name,
                    error_text());
    return status;
}

/* On some hosts a device sees registered memory at another address than the CPU does. */
static ferry_status kernel_pointer(const cuda_endpoint *at, place where, CUdeviceptr *pointer)
{
    *pointer = (CUdeviceptr)(uintptr_t)where.base;
    if (at->sees_host_addresses || !where.base || !place_is_host(where))
        return FERRY_OK;
    return CUDA_CALL(MemHostGetDevicePointer, pointer, where.base, 0);
}

static ferry_status launch_in_context(cuda_queue *q, const launch *call)
{
    CUdeviceptr dst;
    CUdeviceptr src;
    CUdeviceptr aux;
    TRY(kernel_pointer(q->endpoint, call->dst, &dst));
    TRY(kernel_pointer(q->endpoint, call->src, &src));
    TRY(kernel_pointer(q->endpoint, call->aux, &aux));
    kernel_args args = launch_arguments(call);
    void *parameters[] = {&dst, &src, &aux, &args};
    return CUDA_CALL(LaunchKernel, q->endpoint->functions[call->kernel], call->groups, 1, 1,
                     KERNEL_GROUP_SIZE, 1, 1, 0, q->stream, parameters, NULL);
}

ferry_status cuda_launch(queue *handle, const launch *call)
{
    cuda_queue *q = (cuda_queue *)handle;
    cuda_scope scope;
    TRY(cuda_enter(q->endpoint->base.native, &scope));
    return cuda_leave(&scope, launch_in_context(q, call));
}

ferry_status cuda_stream_launch(endpoint *at, void *stream, const launch *call)
{
    return cuda_launch((queue *)&(cuda_queue){(cuda_endpoint *)at, stream}, call);
}

ferry_status cuda_kernel_address(endpoint *at, place where, uint64_t *address)
{
    cuda_scope scope;
    CUdeviceptr base = 0;
    TRY(cuda_enter(at->native, &scope));
    TRY(cuda_leave(&scope, kernel_pointer((cuda_endpoint *)at, where, &base)));
    *address = base + where.offset;
    return FERRY_OK;
}
