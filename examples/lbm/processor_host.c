/* The calling thread does the work at once, so there is nothing to load, order or wait for. */
#include <string.h>

#include "kernels.h"
#include "processor.h"

#define HOST_ENTRY(name) lbm_##name,

static void run(queue *self, const launch *call)
{
    static void (*const entries[])(float *, const float *, kernel_args,
                                   unsigned) = {LBM_KERNELS(HOST_ENTRY)};
    (void)self;
    entries[call->kernel](call->out, call->in, call->args, call->planes);
}

static void leave_processor(processor *self)
{
    (void)self;
}

static void leave_queue(queue *self)
{
    (void)self;
}

static void follow(queue *self, queue *other)
{
    (void)self;
    (void)other;
}

static void read_buffer(queue *self, void *host, void *buffer, size_t size)
{
    (void)self;
    memcpy(host, buffer, size);
}

static void write_buffer(queue *self, void *buffer, size_t offset, const void *host, size_t size)
{
    (void)self;
    memcpy((char *)buffer + offset, host, size);
}

const processor_ops host_ops = {.load = leave_processor,
                                .unload = leave_processor,
                                .open = leave_queue,
                                .close = leave_queue,
                                .run = run,
                                .follow = follow,
                                .finish = leave_queue,
                                .read = read_buffer,
                                .write = write_buffer};
