/**
 * @defgroup gpuferry_cuda CUDA
 * CUDA memory and streams. Needs no CUDA header, and suits the driver and runtime APIs alike.
 * @{
 */
#ifndef GPUFERRY_CUDA_H
#define GPUFERRY_CUDA_H

#include <gpuferry.h>

#ifdef __cplusplus
extern "C" {
#endif

struct CUctx_st;
struct CUstream_st;

/**
 * Uses CUDA memory from any context or allocator in place; the driver says which device has it.
 * Pinned host memory gives a host buffer. A context that the caller created must outlive its
 * buffers (see on_release); gpuferry keeps nothing in it after the last one.
 */
ferry_status ferry_buffer_wrap_cuda(ferry_context *context, void *pointer, size_t size,
                                    const ferry_buffer_options *options, ferry_buffer **buffer);

/** ferry_copy() between two CUDA pointers, which it wraps for the length of the call. */
ferry_status ferry_copy_cuda(ferry_context *context, void *dst, const void *src, size_t size,
                             const ferry_copy_options *options);

/** Finds the device for a CUdevice or a runtime device number. */
ferry_status ferry_device_from_cuda(ferry_context *context, int ordinal, ferry_device **device);

/** Gives the device's primary context, in which ferry_buffer_alloc() allocates. */
ferry_status ferry_device_cuda_context(ferry_device *device, struct CUctx_st **cuda_context);

/**
 * A CUstream or cudaStream_t for ferry_copy_options. NULL is the legacy default stream, and
 * CU_STREAM_PER_THREAD the calling thread's. Those two mean the stream of the buffer's context;
 * for a host buffer, of the calling thread's current context. The stream's context must live until
 * the copy's request has ended.
 */
static inline ferry_stream ferry_cuda_stream(struct CUstream_st *stream)
{
    ferry_stream result = {FERRY_API_CUDA, 0, stream};
    return result;
}

/** @} */

#ifdef __cplusplus
}
#endif

#endif
