/* Buffers, the commands on them, and reference counts. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "fake_icd/icd.h"

static cl_int retain(void *handle)
{
    object_of(handle)->references++;
    return CL_SUCCESS;
}

static cl_int release(void *handle)
{
    object *gone = handle;
    if (--gone->references > 0)
        return CL_SUCCESS;
    if (!(gone->flags & CL_MEM_USE_HOST_PTR))
        free(gone->bytes);
    free(gone);
    return CL_SUCCESS;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares a parameter. */
#define COUNTED(name, type)                   \
    static cl_int retain_##name(type handle)  \
    {                                         \
        return retain(handle);                \
    }                                         \
    static cl_int release_##name(type handle) \
    {                                         \
        return release(handle);               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
COUNTED(context, cl_context)
COUNTED(queue, cl_command_queue)
COUNTED(buffer, cl_mem)
COUNTED(event, cl_event)

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *error)
{
    object *made = object_create((object){.context = context, .size = size, .flags = flags}, error);
    if (made)
        made->bytes = flags & CL_MEM_USE_HOST_PTR ? host : malloc(size);
    if (made && !made->bytes) {
        free(made);
        made = NULL;
        if (error)
            *error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    }
    return (cl_mem)made;
}

/* NULL if the range lies outside the buffer. */
static unsigned char *range_of(cl_mem buffer, size_t offset, size_t size)
{
    const object *memory = object_of(buffer);
    return offset <= memory->size && size <= memory->size - offset ? memory->bytes + offset : NULL;
}

static cl_int complete(cl_event *event)
{
    cl_int error = CL_SUCCESS;
    if (event)
        *event = object_create((object){0}, &error);
    return error;
}

static cl_int move(void *dst, const void *src, size_t size, cl_event *event)
{
    if (!dst || !src)
        return CL_INVALID_VALUE;
    memcpy(dst, src, size);
    return complete(event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem src, cl_bool blocking, size_t offset,
                          size_t size, void *dst, cl_uint wait_count, const cl_event *waits,
                          cl_event *event)
{
    return move(dst, range_of(src, offset, size), size, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem dst, cl_bool blocking, size_t offset,
                           size_t size, const void *src, cl_uint wait_count, const cl_event *waits,
                           cl_event *event)
{
    return move(range_of(dst, offset, size), src, size, event);
}

static cl_int copy_buffer(cl_command_queue queue, cl_mem src, cl_mem dst, size_t src_offset,
                          size_t dst_offset, size_t size, cl_uint wait_count, const cl_event *waits,
                          cl_event *event)
{
    return move(range_of(dst, dst_offset, size), range_of(src, src_offset, size), size, event);
}

cl_int copy_to_peer(cl_command_queue queue, cl_mem src, cl_mem dst, size_t src_offset,
                    size_t dst_offset, size_t size, cl_uint wait_count, const cl_event *waits,
                    cl_event *event)
{
    const char *fault = getenv("FAKE_ICD_P2P");
    if (fault && strcmp(fault, "crash") == 0) {
        signal(SIGSEGV, SIG_DFL); /* a sanitizer's handler would turn it into an exit */
        raise(SIGSEGV);
    }
    return copy_buffer(queue, src, dst, src_offset, dst_offset, size, wait_count, waits, event);
}

static void *map_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, cl_map_flags flags,
                        size_t offset, size_t size, cl_uint wait_count, const cl_event *waits,
                        cl_event *event, cl_int *error)
{
    void *bytes = range_of(buffer, offset, size);
    cl_int result = bytes ? complete(event) : CL_INVALID_VALUE;
    if (error)
        *error = result;
    return bytes;
}

static cl_int unmap_buffer(cl_command_queue queue, cl_mem buffer, void *mapping, cl_uint wait_count,
                           const cl_event *waits, cl_event *event)
{
    return complete(event);
}

static cl_int migrate(cl_command_queue queue, cl_uint count, const cl_mem *buffers,
                      cl_mem_migration_flags flags, cl_uint wait_count, const cl_event *waits,
                      cl_event *event)
{
    return complete(event);
}

static cl_int mark(cl_command_queue queue, cl_uint wait_count, const cl_event *waits,
                   cl_event *event)
{
    return complete(event);
}

static cl_int finish(cl_command_queue queue)
{
    return CL_SUCCESS;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
    return CL_SUCCESS;
}

void add_commands(void)
{
    dispatch.clRetainContext = retain_context;
    dispatch.clReleaseContext = release_context;
    dispatch.clRetainCommandQueue = retain_queue;
    dispatch.clReleaseCommandQueue = release_queue;
    dispatch.clRetainMemObject = retain_buffer;
    dispatch.clReleaseMemObject = release_buffer;
    dispatch.clRetainEvent = retain_event;
    dispatch.clReleaseEvent = release_event;
    dispatch.clCreateBuffer = create_buffer;
    dispatch.clEnqueueReadBuffer = read_buffer;
    dispatch.clEnqueueWriteBuffer = write_buffer;
    dispatch.clEnqueueCopyBuffer = copy_buffer;
    dispatch.clEnqueueMapBuffer = map_buffer;
    dispatch.clEnqueueUnmapMemObject = unmap_buffer;
    dispatch.clEnqueueMigrateMemObjects = migrate;
    dispatch.clEnqueueMarkerWithWaitList = mark;
    dispatch.clEnqueueBarrierWithWaitList = mark;
    dispatch.clFlush = finish;
    dispatch.clFinish = finish;
    dispatch.clWaitForEvents = wait_for_events;
}
