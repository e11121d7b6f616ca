/**
 * @defgroup gpuferry_opencl OpenCL
 * OpenCL buffers and queues. The struct pointers are cl_mem and its kin, so no header is needed.
 * @{
 */
#ifndef GPUFERRY_OPENCL_H
#define GPUFERRY_OPENCL_H

#include <gpuferry.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(bugprone-reserved-identifier): Khronos chose these names. */
struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_mem;
/* NOLINTEND(bugprone-reserved-identifier) */

/**
 * Uses a whole buffer or sub-buffer in place, and retains it. `queue` only says which device holds
 * it: to order a copy against a queue, name that queue in the copy's options.
 */
ferry_status ferry_buffer_wrap_opencl(ferry_context *context, struct _cl_mem *memory,
                                      struct _cl_command_queue *queue,
                                      const ferry_buffer_options *options, ferry_buffer **buffer);

/** Finds the device for a cl_device_id. A sub-device gives the device that it is part of. */
ferry_status ferry_device_from_opencl(ferry_context *context, struct _cl_device_id *id,
                                      ferry_device **device);

/**
 * The device's id, and the context in which ferry_buffer_alloc() allocates, which the devices of a
 * platform share. Neither is retained for the caller, and either output may be NULL.
 */
ferry_status ferry_device_opencl_handles(ferry_device *device, struct _cl_device_id **id,
                                         struct _cl_context **opencl_context);

/**
 * The context in which ferry_buffer_alloc() allocates with FERRY_BUFFER_SINGLE_DEVICE. It has this
 * device alone, lasts as long as the device's ferry_context, and is not retained for the caller.
 */
ferry_status ferry_device_opencl_single_context(ferry_device *device,
                                                struct _cl_context **opencl_context);

/** A cl_command_queue, in order or not, for ferry_copy_options. */
static inline ferry_stream ferry_opencl_queue(struct _cl_command_queue *queue)
{
    ferry_stream result = {FERRY_API_OPENCL, 0, queue};
    return result;
}

/** @} */

#ifdef __cplusplus
}
#endif

#endif
