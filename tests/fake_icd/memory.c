/* Buffers, with an instance on each device, and the mappings that count as pinned. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "fake_icd/icd.h"

enum { UNDEFINED_BYTE = 0xA5 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static object *mapped_buffers;

static unsigned char *instance_on(object *buffer, int device)
{
    if (buffer->host)
        return buffer->host;
    if (!buffer->instances[device] && (buffer->instances[device] = malloc(buffer->size)))
        memset(buffer->instances[device], UNDEFINED_BYTE, buffer->size);
    return buffer->instances[device];
}

unsigned char *buffer_range(cl_mem handle, int device, size_t offset, size_t size, unsigned access)
{
    object *buffer = object_of(handle);
    if (offset > buffer->size || size > buffer->size - offset)
        return NULL;
    pthread_mutex_lock(&lock);
    unsigned char *bytes = instance_on(buffer, device);
    if (bytes && !buffer->host && buffer->stale[device] && !(access & ACCESS_UNSYNCHRONISED)) {
        memcpy(bytes, buffer->instances[!device], buffer->size);
        record.migrated_bytes += buffer->size;
        buffer->stale[device] = false;
    }
    if (bytes && access & ACCESS_WRITE) {
        buffer->stale[device] = false;
        buffer->stale[!device] = true;
    }
    pthread_mutex_unlock(&lock);
    return bytes ? bytes + offset : NULL;
}

void buffer_note_mapping(cl_mem handle, int device)
{
    object *buffer = object_of(handle);
    pthread_mutex_lock(&lock);
    if (!buffer->mapped_on) {
        buffer->next_mapped = mapped_buffers;
        mapped_buffers = buffer;
    }
    buffer->mapped_on |= 1U << device;
    pthread_mutex_unlock(&lock);
}

void note_host_transfer(int device, const void *host, size_t size)
{
    pthread_mutex_lock(&lock);
    const object *each = mapped_buffers;
    while (each && !(each->mapped_on & 1U << device &&
                     (uintptr_t)host - (uintptr_t)each->host < each->size))
        each = each->next_mapped;
    pthread_mutex_unlock(&lock);
    if (!each)
        record.unpinned_bytes += size;
}

void buffer_destroy(object *buffer)
{
    pthread_mutex_lock(&lock);
    object **at = &mapped_buffers;
    while (*at && *at != buffer)
        at = &(*at)->next_mapped;
    if (*at)
        *at = buffer->next_mapped;
    pthread_mutex_unlock(&lock);
    if (!(buffer->flags & CL_MEM_USE_HOST_PTR))
        free(buffer->host);
    for (size_t i = 0; i < DEVICE_COUNT; i++)
        free(buffer->instances[i]);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                            cl_int *error)
{
    object *made = object_create((object){.context = context, .size = size, .flags = flags}, error);
    if (!made || !(flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)))
        return (cl_mem)made;
    made->host = flags & CL_MEM_USE_HOST_PTR ? host : malloc(size);
    if (made->host)
        return (cl_mem)made;
    free(made);
    if (error)
        *error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
}

static cl_int get_buffer_info(cl_mem handle, cl_mem_info what, size_t room, void *out,
                              size_t *size_out)
{
    const object *buffer = object_of(handle);
    switch (what) {
    case CL_MEM_TYPE:
        return REPLY(cl_mem_object_type, CL_MEM_OBJECT_BUFFER);
    case CL_MEM_FLAGS:
        return REPLY(cl_mem_flags, buffer->flags);
    case CL_MEM_SIZE:
        return REPLY(size_t, buffer->size);
    case CL_MEM_CONTEXT:
        return REPLY(void *, buffer->context);
    case CL_MEM_OFFSET:
        return REPLY(size_t, 0);
    case CL_MEM_ASSOCIATED_MEMOBJECT:
        return REPLY(void *, NULL);
    case CL_MEM_HOST_PTR:
        return REPLY(void *, buffer->host);
    default:
        return CL_INVALID_VALUE;
    }
}

void add_buffers(void)
{
    dispatch.clCreateBuffer = create_buffer;
    dispatch.clGetMemObjectInfo = get_buffer_info;
}
