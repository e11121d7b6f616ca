#include "tool/bench/bench_device.h"

#include "tool/bench/library.h"

ferry_status bench_device_open(bench_device *self, ferry_context *context, ferry_device *device)
{
    *self = (bench_device){.context = context, .device = device};
    TRY(describe_device(device, &self->info));
    TRY(raw_queue_open(&self->out, device, self->info.api));
    TRY(raw_queue_open(&self->in, device, self->info.api));
    return raw_queue_open(&self->check, device, self->info.api);
}

void bench_device_close(bench_device *self)
{
    raw_queue_close(&self->check);
    raw_queue_close(&self->in);
    raw_queue_close(&self->out);
}
