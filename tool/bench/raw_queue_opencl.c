#include <gpuferry/opencl.h>

#include "backend/opencl/driver.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/raw_queue.h"

extern const char bench_opencl_c[];

static ferry_status open_queue(raw_queue *self, ferry_device *device)
{
    cl_device_id id;
    cl_context context;
    TRY(opencl_driver_load());
    TRY(from_library(ferry_device_opencl_handles(device, &id, &context)));
    if (self->single_device)
        TRY(from_library(ferry_device_opencl_single_context(device, &context)));
    self->device = id;
    self->context = context;
    cl_int result;
    self->queue = cl.CreateCommandQueue(context, id, 0, &result);
    return opencl_check(result, "clCreateCommandQueue");
}

static ferry_status finish(raw_queue *self)
{
    return OPENCL_CALL(Finish, self->queue);
}

static void close_queue(raw_queue *self)
{
    finish(self);
    for (size_t i = 0; i < RAW_QUEUE_EVENTS; i++)
        if (self->events[i])
            cl.ReleaseEvent(self->events[i]);
    for (size_t i = 0; i < BENCH_KERNEL_COUNT; i++)
        if (self->kernels[i])
            cl.ReleaseKernel(self->kernels[i]);
    if (self->module)
        cl.ReleaseProgram(self->module);
    cl.ReleaseCommandQueue(self->queue);
}

static ferry_status move(raw_queue *self, const leg *what)
{
    cl_event after = what->after;
    cl_event done = NULL;
    cl_uint waits = after ? 1 : 0;
    const cl_event *wait_list = after ? &after : NULL;
    cl_event *signal = what->done ? &done : NULL;
    if (what->to_host)
        TRY(OPENCL_CALL(EnqueueReadBuffer, self->queue, what->buffer, what->blocking, what->offset,
                        what->size, what->host, waits, wait_list, signal));
    else
        TRY(OPENCL_CALL(EnqueueWriteBuffer, self->queue, what->buffer, what->blocking, what->offset,
                        what->size, what->host, waits, wait_list, signal));
    if (what->done) {
        if (*what->done)
            cl.ReleaseEvent(*what->done);
        *what->done = done;
    }
    if (!what->blocking)
        return OPENCL_CALL(Flush, self->queue);
    /* A blocking write promises only that the host memory may be reused. */
    return what->to_host ? FERRY_OK : finish(self);
}

static ferry_status move_rows(raw_queue *self, const leg *first, size_t rows, size_t pitch)
{
    const size_t origin[3] = {first->offset % pitch, first->offset / pitch, 0};
    const size_t host_origin[3] = {0};
    const size_t extent[3] = {first->size, rows, 1};
    if (first->to_host)
        TRY(OPENCL_CALL(EnqueueReadBufferRect, self->queue, first->buffer, CL_FALSE, origin,
                        host_origin, extent, pitch, 0, first->size, 0, first->host, 0, NULL, NULL));
    else
        TRY(OPENCL_CALL(EnqueueWriteBufferRect, self->queue, first->buffer, CL_FALSE, origin,
                        host_origin, extent, pitch, 0, first->size, 0, first->host, 0, NULL, NULL));
    return OPENCL_CALL(Flush, self->queue);
}

static ferry_status mark(raw_queue *self, void **event)
{
    cl_event marker;
    TRY(OPENCL_CALL(EnqueueMarkerWithWaitList, self->queue, 0, NULL, &marker));
    if (*event)
        cl.ReleaseEvent(*event);
    *event = marker;
    return OPENCL_CALL(Flush, self->queue);
}

static ferry_status follow(raw_queue *self, void *event)
{
    cl_event awaited = event;
    return OPENCL_CALL(EnqueueBarrierWithWaitList, self->queue, 1, &awaited, NULL);
}

static ferry_status copy(raw_queue *self, void *dst, const raw_queue *from, void *src,
                         size_t src_offset, size_t size)
{
    (void)from;
    TRY(OPENCL_CALL(EnqueueCopyBuffer, self->queue, src, dst, src_offset, 0, size, 0, NULL, NULL));
    return finish(self);
}

static ferry_status await(raw_queue *self, void *event)
{
    (void)self;
    cl_event awaited = event;
    return OPENCL_CALL(WaitForEvents, 1, &awaited);
}

static ferry_status load(raw_queue *self, bench_kernel kernel)
{
    cl_int result;
    if (!self->module) {
        const char *source = bench_opencl_c;
        cl_device_id id = self->device;
        self->module = cl.CreateProgramWithSource(self->context, 1, &source, NULL, &result);
        TRY(opencl_check(result, "clCreateProgramWithSource"));
        TRY(OPENCL_CALL(BuildProgram, self->module, 1, &id, opencl_build_options(id).text, NULL,
                        NULL));
    }
    self->kernels[kernel] = cl.CreateKernel(self->module, bench_kernel_names[kernel], &result);
    return opencl_check(result, "clCreateKernel");
}

static ferry_status launch_kernel(raw_queue *self, const launch *what)
{
    cl_kernel kernel = self->kernels[what->kernel];
    cl_mem buffers[] = {what->dst, what->src, what->aux};
    for (cl_uint i = 0; i < COUNT_OF(buffers); i++)
        TRY(OPENCL_CALL(SetKernelArg, kernel, i, sizeof(cl_mem), &buffers[i]));
    TRY(OPENCL_CALL(SetKernelArg, kernel, COUNT_OF(buffers), sizeof what->args, &what->args));
    size_t group_size = KERNEL_GROUP_SIZE;
    size_t items = what->groups * group_size;
    return OPENCL_CALL(EnqueueNDRangeKernel, self->queue, kernel, 1, NULL, &items, &group_size, 0,
                       NULL, NULL);
}

const raw_queue_ops opencl_raw_queue_ops = {
    .open = open_queue,
    .close = close_queue,
    .move = move,
    .move_rows = move_rows,
    .mark = mark,
    .follow = follow,
    .copy = copy,
    .await = await,
    .finish = finish,
    .load = load,
    .launch = launch_kernel,
};
