#include "tool/bench/station.h"

#include "tool/bench/library.h"

ferry_status station_open(station *self, ferry_context *context, ferry_device *device)
{
    *self = (station){.context = context, .device = device};
    TRY(describe_device(device, &self->info));
    TRY(lane_open(&self->out, device, self->info.api));
    TRY(lane_open(&self->in, device, self->info.api));
    return lane_open(&self->check, device, self->info.api);
}

void station_close(station *self)
{
    lane_close(&self->check);
    lane_close(&self->in);
    lane_close(&self->out);
}
