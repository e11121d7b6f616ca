#include "tool/bench/bench_device.h"

#include "tool/bench/library.h"

static ferry_status open_queues(bench_device *self)
{
    bool single = self->buffer_flags & FERRY_BUFFER_SINGLE_DEVICE;
    TRY(describe_device(self->device, &self->info));
    TRY(raw_queue_open(&self->out, self->device, self->info.api, single));
    TRY(raw_queue_open(&self->in, self->device, self->info.api, single));
    return raw_queue_open(&self->check, self->device, self->info.api, single);
}

ferry_status bench_device_open(bench_device *self, ferry_context *context, ferry_device *device)
{
    *self = (bench_device){.context = context, .device = device};
    return open_queues(self);
}

ferry_status bench_device_open_single(bench_device *self, ferry_context *context,
                                      ferry_device *device)
{
    *self = (bench_device){
        .context = context, .device = device, .buffer_flags = FERRY_BUFFER_SINGLE_DEVICE};
    return open_queues(self);
}

void bench_device_close(bench_device *self)
{
    raw_queue_close(&self->check);
    raw_queue_close(&self->in);
    raw_queue_close(&self->out);
}
