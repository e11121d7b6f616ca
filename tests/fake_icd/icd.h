/*
 * A stand-in OpenCL driver: two GPUs that offer cl_amd_copy_buffer_p2p. Commands run at the call,
 * every build fails, and the entries for rectangles are empty.
 * It keeps the rules of AMD's runtime (ROCm/clr):
 *
 * - A buffer has an instance on each device. An ordinary command first brings the whole buffer over
 *   if the other device wrote it last.
 * - The direct copy takes each buffer's instance on its context's first device, as it is.
 * - A mapping is pinned only for the device whose queue made it.
 *
 * FAKE_ICD_P2P=crash makes the direct copy segfault. FAKE_ICD_MODEL is `amd` (the default), `apu`
 * (which reports unified memory), `intel`, or `intel-mesa` (Intel's GPU under another runtime).
 */
#ifndef FAKE_ICD_ICD_H
#define FAKE_ICD_ICD_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl_icd.h>
#include <stdbool.h>

#include "fake_icd/control.h"

#define REPLY(type, value) reply(&(type){value}, sizeof(type), room, out, size_out)

enum { DEVICE_COUNT = 2 };

/* What every handle points to. The loader requires the table to come first. */
typedef struct object {
    const cl_icd_dispatch *dispatch;
    atomic_int references;
    cl_context context;
    int device;         /* a device's own number, a queue's device, or a context's first */
    unsigned members;   /* a context's devices, a bit for each */
    unsigned mapped_on; /* likewise; this and the rest are a buffer's */
    struct object *next_mapped;
    unsigned char *host; /* in place of the instances */
    unsigned char *instances[DEVICE_COUNT];
    bool stale[DEVICE_COUNT];
    size_t size;
    cl_mem_flags flags;
} object;

extern cl_icd_dispatch dispatch;
extern fake_icd_record record;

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

void add_buffers(void);
void add_commands(void);

enum { ACCESS_READ = 0, ACCESS_WRITE = 1, ACCESS_UNSYNCHRONISED = 2 };

/* The range in the device's instance. NULL if it lies outside the buffer, or without memory. */
unsigned char *buffer_range(cl_mem handle, int device, size_t offset, size_t size, unsigned access);
void buffer_note_mapping(cl_mem handle, int device);
void buffer_destroy(object *buffer);
void note_host_transfer(int device, const void *host, size_t size);

cl_int copy_to_peer(cl_command_queue queue, cl_mem src, cl_mem dst, size_t src_offset,
                    size_t dst_offset, size_t size, cl_uint wait_count, const cl_event *waits,
                    cl_event *event);

#endif
