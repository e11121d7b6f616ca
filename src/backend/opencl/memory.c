/* OpenCL buffers, and pinned memory, which OpenCL offers only as a buffer that stays mapped. */
#include <unistd.h>

#include "backend/opencl/internal.h"
#include "base/text.h"

static ferry_status create_buffer(const endpoint *at, cl_mem_flags flags, size_t size, void *data,
                                  void **out)
{
    /* NVIDIA's driver accepts any size, and fails at the first use. */
    if (size > at->device->memory_bytes)
        return fail(FERRY_NO_MEMORY, "it has only %s", text_of_size(at->device->memory_bytes).text);
    cl_int error;
    *out = cl.CreateBuffer(at->native, CL_MEM_READ_WRITE | flags, size, data, &error);
    return opencl_check(error, "clCreateBuffer");
}

static void keep_kernels_in_reach(allocation *memory, cl_device_id id)
{
    if ((uint64_t)memory->size > UINT32_MAX && !opencl_kernels_reach_past_4_gib(id))
        memory->kernels_may_not_read = memory->kernels_may_not_write = true;
}

ferry_status opencl_allocate(allocation *out)
{
    if (out->kind != FERRY_MEMORY_DEFAULT)
        return fail(FERRY_UNSUPPORTED, "an OpenCL device has only the default kind of memory");
    TRY(create_buffer(out->endpoint, 0, out->size, NULL, &out->base));
    out->space = out->base;
    keep_kernels_in_reach(out, out->endpoint->device->native);
    return FERRY_OK;
}

void opencl_release(allocation *memory)
{
    cl.ReleaseMemObject(memory->base);
}

ferry_status opencl_retain(allocation *memory)
{
    return OPENCL_CALL(RetainMemObject, memory->base);
}

ferry_status opencl_inspect(allocation *out, void *native_queue, owner *whose)
{
    bool capturing;
    TRY(opencl_stream_inspect(native_queue, NULL, whose, &capturing));

    cl_mem memory = out->base;
    cl_mem parent = NULL;
    cl_mem_object_type type;
    cl_mem_flags flags;
    cl_context context;
    size_t origin = 0;
    TRY(OPENCL_CALL(GetMemObjectInfo, memory, CL_MEM_TYPE, sizeof type, &type, NULL));
    TRY(OPENCL_CALL(GetMemObjectInfo, memory, CL_MEM_FLAGS, sizeof flags, &flags, NULL));
    TRY(OPENCL_CALL(GetMemObjectInfo, memory, CL_MEM_SIZE, sizeof out->size, &out->size, NULL));
    TRY(OPENCL_CALL(GetMemObjectInfo, memory, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL));
    TRY(OPENCL_CALL(GetMemObjectInfo, memory, CL_MEM_OFFSET, sizeof origin, &origin, NULL));
    TRY(OPENCL_CALL(GetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem), &parent,
                    NULL));
    if (type != CL_MEM_OBJECT_BUFFER)
        return fail(FERRY_INVALID, "the cl_mem is an image or a pipe, not a buffer");
    if (context != whose->native_context)
        return fail(FERRY_INVALID, "the cl_mem and the queue belong to different contexts");

    out->kernels_may_not_read = flags & CL_MEM_WRITE_ONLY;
    out->kernels_may_not_write = flags & CL_MEM_READ_ONLY;
    keep_kernels_in_reach(out, whose->native_device);
    out->host_may_not_read = flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS);
    out->host_may_not_write = flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS);
    out->space = parent ? parent : memory;
    out->address = origin;
    if (flags & CL_MEM_USE_HOST_PTR) { /* it may overlap a host buffer */
        void *data = NULL;
        TRY(OPENCL_CALL(GetMemObjectInfo, memory, CL_MEM_HOST_PTR, sizeof data, &data, NULL));
        out->space = NULL;
        out->address = (uintptr_t)data;
    }
    return FERRY_OK;
}

static ferry_status create_mapped(pinning *out, cl_mem_flags flags, size_t size, void *data)
{
    TRY(create_buffer(out->endpoint, flags, size, data, &out->handle));
    /* Adopted memory may be in use by another process, so nothing may be copied back over it. */
    cl_map_flags access = data ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ | CL_MAP_WRITE;
    cl_int error;
    out->mapping = cl.EnqueueMapBuffer(((opencl_endpoint *)out->endpoint)->service, out->handle,
                                       CL_TRUE, access, 0, size, 0, NULL, NULL, &error);
    if (error != CL_SUCCESS)
        cl.ReleaseMemObject(out->handle);
    return opencl_check(error, "clEnqueueMapBuffer");
}

ferry_status opencl_pin_new(pinning *out)
{
    /* Whole pages of its own, so that a second driver can pin them too. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    TRY(create_mapped(out, CL_MEM_ALLOC_HOST_PTR, round_up(out->size, page) + page, NULL));
    out->data = (char *)out->mapping + (page - (uintptr_t)out->mapping % page) % page;
    return FERRY_OK;
}

/* The specification does not say that this pins. Where it does not, the route's timing shows it. */
ferry_status opencl_pin_adopt(pinning *out)
{
    return create_mapped(out, CL_MEM_USE_HOST_PTR, out->size, out->data);
}

void opencl_unpin(pinning *pinned)
{
    cl_command_queue service = ((opencl_endpoint *)pinned->endpoint)->service;
    cl.EnqueueUnmapMemObject(service, pinned->handle, pinned->mapping, 0, NULL, NULL);
    cl.Finish(service);
    cl.ReleaseMemObject(pinned->handle);
}
