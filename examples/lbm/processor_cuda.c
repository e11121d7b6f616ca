#include <gpuferry/cuda.h>

#include "check.h"
#include "cuda_api.h"
#include "driver.h"
#include "processor.h"

#define DECLARE(name, suffix, ...) CUresult (*name)(__VA_ARGS__);
#define FIND(name, suffix, ...) driver_find("libcuda.so.1", "cu" #name suffix, &cu.name);
#define CUDA(name, ...) check_cuda(cu.name(__VA_ARGS__), "cu" #name)

enum { BLOCK_SIZE = 256 };

extern const char lbm_ptx[];

static struct {
    CUDA_FUNCTIONS(DECLARE)
} cu;

static void check_cuda(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return;
    const char *name = NULL;
    cu.GetErrorName(result, &name);
    stop(EXIT_FAULT, "%s failed: %s (%d)", call, name ? name : "unknown error", result);
}

static CUstream enter(const queue *self)
{
    CUDA(CtxSetCurrent, self->on->context);
    return self->stream.handle;
}

static void load(processor *self)
{
    static const char *const names[] = {LBM_KERNELS(KERNEL_NAME)};
    if (!lbm_ptx[0])
        stop(EXIT_USAGE, "this build has no CUDA kernels: it needs clang or nvcc");
    CUcontext context;
    CUmodule module;
    CUDA_FUNCTIONS(FIND)
    check(ferry_device_cuda_context(self->device, &context));
    CUDA(CtxSetCurrent, context);
    CUDA(ModuleLoadData, &module, lbm_ptx);
    self->context = context;
    self->module = module;
    for (kernel_id id = 0; id < KERNEL_COUNT; id++) {
        CUfunction function;
        CUDA(ModuleGetFunction, &function, module, names[id]);
        self->kernels[id] = function;
    }
}

static void unload(processor *self)
{
    CUDA(CtxSetCurrent, self->context);
    CUDA(ModuleUnload, self->module);
}

static void open_stream(queue *self)
{
    CUstream stream;
    CUevent event;
    enter(self);
    CUDA(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CUDA(EventCreate, &event, CU_EVENT_DISABLE_TIMING);
    self->stream = ferry_cuda_stream(stream);
    self->event = event;
}

static void close_stream(queue *self)
{
    CUDA(StreamDestroy, enter(self));
    CUDA(EventDestroy, self->event);
}

static void run(queue *self, const launch *call)
{
    launch copy = *call;
    void *parameters[] = {&copy.out, &copy.in, &copy.args};
    unsigned blocks = (call->args.columns * call->args.rows + BLOCK_SIZE - 1) / BLOCK_SIZE;
    CUDA(LaunchKernel, self->on->kernels[call->kernel], blocks, call->planes, 1, BLOCK_SIZE, 1, 1,
         0, enter(self), parameters, NULL);
}

static void follow(queue *self, queue *other)
{
    CUDA(EventRecord, other->event, enter(other));
    CUDA(StreamWaitEvent, enter(self), other->event, 0);
}

static void finish(queue *self)
{
    CUDA(StreamSynchronize, enter(self));
}

static void read_buffer(queue *self, void *host, void *buffer, size_t size)
{
    CUDA(MemcpyDtoHAsync, host, (CUdeviceptr)buffer, size, enter(self));
}

static void write_buffer(queue *self, void *buffer, size_t offset, const void *host, size_t size)
{
    CUDA(MemcpyHtoDAsync, (CUdeviceptr)buffer + offset, host, size, enter(self));
}

const processor_ops cuda_ops = {.load = load,
                                .unload = unload,
                                .open = open_stream,
                                .close = close_stream,
                                .run = run,
                                .follow = follow,
                                .finish = finish,
                                .read = read_buffer,
                                .write = write_buffer};
