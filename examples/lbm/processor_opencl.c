#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <gpuferry/opencl.h>

#include "check.h"
#include "driver.h"
#include "processor.h"

/* clang-format off */
#define OPENCL_FUNCTIONS(X) \
    X(CreateProgramWithSource) X(BuildProgram) X(ReleaseProgram) \
    X(CreateKernel) X(SetKernelArg) X(ReleaseKernel) \
    X(CreateCommandQueue) X(Flush) X(Finish) X(ReleaseCommandQueue) \
    X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) X(EnqueueWriteBuffer) \
    X(EnqueueMarkerWithWaitList) X(EnqueueBarrierWithWaitList) X(ReleaseEvent)
/* clang-format on */

#define DECLARE(name) __typeof__(cl##name) *(name);
#define FIND(name) driver_find("libOpenCL.so.1", "cl" #name, &cl.name);
#define OPENCL(name, ...) check_opencl(cl.name(__VA_ARGS__), "cl" #name)

enum { GROUP_SIZE = 128 };

extern const char lbm_opencl_c[];

static struct {
    OPENCL_FUNCTIONS(DECLARE)
} cl;

static void check_opencl(cl_int result, const char *call)
{
    if (result != CL_SUCCESS)
        stop(EXIT_FAULT, "%s failed: OpenCL error %d", call, result);
}

static void load(processor *self)
{
    static const char *const names[] = {LBM_KERNELS(KERNEL_NAME)};
    const char *source = lbm_opencl_c;
    cl_device_id id;
    cl_context context;
    cl_int result;
    OPENCL_FUNCTIONS(FIND)
    check(ferry_device_opencl_handles(self->device, &id, &context));
    self->id = id;
    self->context = context;
    self->module = cl.CreateProgramWithSource(context, 1, &source, NULL, &result);
    check_opencl(result, "clCreateProgramWithSource");
    OPENCL(BuildProgram, self->module, 1, &id, "", NULL, NULL);
    for (kernel_id each = 0; each < KERNEL_COUNT; each++) {
        self->kernels[each] = cl.CreateKernel(self->module, names[each], &result);
        check_opencl(result, "clCreateKernel");
    }
}

static void unload(processor *self)
{
    for (kernel_id each = 0; each < KERNEL_COUNT; each++)
        OPENCL(ReleaseKernel, self->kernels[each]);
    OPENCL(ReleaseProgram, self->module);
}

static void open_queue(queue *self)
{
    cl_int result;
    self->stream =
        ferry_opencl_queue(cl.CreateCommandQueue(self->on->context, self->on->id, 0, &result));
    check_opencl(result, "clCreateCommandQueue");
}

static void close_queue(queue *self)
{
    OPENCL(ReleaseCommandQueue, self->stream.handle);
}

static void run(queue *self, const launch *call)
{
    cl_kernel kernel = self->on->kernels[call->kernel];
    size_t groups = (call->args.columns * call->args.rows + GROUP_SIZE - 1) / GROUP_SIZE;
    const size_t items[] = {groups * GROUP_SIZE, call->planes};
    const size_t group[] = {GROUP_SIZE, 1};
    OPENCL(SetKernelArg, kernel, 0, sizeof(cl_mem), &call->out);
    OPENCL(SetKernelArg, kernel, 1, sizeof(cl_mem), &call->in);
    OPENCL(SetKernelArg, kernel, 2, sizeof call->args, &call->args);
    OPENCL(EnqueueNDRangeKernel, self->stream.handle, kernel, 2, NULL, items, group, 0, NULL, NULL);
    OPENCL(Flush, self->stream.handle);
}

static void follow(queue *self, queue *other)
{
    cl_event reached;
    OPENCL(EnqueueMarkerWithWaitList, other->stream.handle, 0, NULL, &reached);
    OPENCL(Flush, other->stream.handle);
    OPENCL(EnqueueBarrierWithWaitList, self->stream.handle, 1, &reached, NULL);
    OPENCL(ReleaseEvent, reached);
}

static void finish(queue *self)
{
    OPENCL(Finish, self->stream.handle);
}

static void read_buffer(queue *self, void *host, void *buffer, size_t size)
{
    OPENCL(EnqueueReadBuffer, self->stream.handle, buffer, CL_FALSE, 0, size, host, 0, NULL, NULL);
    OPENCL(Flush, self->stream.handle);
}

static void write_buffer(queue *self, void *buffer, size_t offset, const void *host, size_t size)
{
    OPENCL(EnqueueWriteBuffer, self->stream.handle, buffer, CL_FALSE, offset, size, host, 0, NULL,
           NULL);
}

const processor_ops opencl_ops = {.load = load,
                                  .unload = unload,
                                  .open = open_queue,
                                  .close = close_queue,
                                  .run = run,
                                  .follow = follow,
                                  .finish = finish,
                                  .read = read_buffer,
                                  .write = write_buffer};
