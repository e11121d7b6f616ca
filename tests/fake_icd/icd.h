/*
 * A stand-in OpenCL driver: two GPUs that report no shared memory and offer cl_amd_copy_buffer_p2p.
 * Commands run at the call, and there is no compiler. FAKE_ICD_P2P=crash makes the direct copy
 * segfault.
 */
#ifndef FAKE_ICD_ICD_H
#define FAKE_ICD_ICD_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl_icd.h>
#include <stdatomic.h>

/* What every handle points to. The loader requires the table to come first. */
typedef struct object {
    const cl_icd_dispatch *dispatch;
    atomic_int references;
    cl_context context;
    cl_device_id device; /* a queue's */
    unsigned char *bytes;
    size_t size;
    cl_mem_flags flags;
} object;

extern cl_icd_dispatch dispatch;

static inline object *object_of(const void *handle)
{
    return (object *)handle;
}

/*
 * A copy of `initial` with one reference; NULL without memory. Sets `*error` unless that is NULL.
 */
void *object_create(object initial, cl_int *error);

/* Answers a clGet...Info call. */
cl_int reply(const void *value, size_t size, size_t room, void *out, size_t *size_out);

void add_commands(void);

cl_int copy_to_peer(cl_command_queue queue, cl_mem src, cl_mem dst, size_t src_offset,
                    size_t dst_offset, size_t size, cl_uint wait_count, const cl_event *waits,
                    cl_event *event);

#endif
