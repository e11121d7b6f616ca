#include "tool/bench/lane.h"

#include <string.h>

const char *const lane_kernel_names[LANE_KERNELS] = {
    [LANE_POISON] = "bench_poison", [LANE_COMPARE] = "bench_compare", [LANE_CELLS] = "bench_cells",
    [LANE_WRITER] = "bench_writer", [LANE_READER] = "bench_reader",
};

static ferry_status host_move(lane *self, const leg *what)
{
    (void)self;
    char *buffer = (char *)what->buffer + what->offset;
    memcpy(what->to_host ? what->host : buffer, what->to_host ? buffer : what->host, what->size);
    return FERRY_OK;
}

static ferry_status host_finish(lane *self)
{
    (void)self;
    return FERRY_OK;
}

static const lane_ops host_lane_ops = {.move = host_move, .finish = host_finish};

ferry_status lane_open(lane *self, ferry_device *device, ferry_api api)
{
    static const lane_ops *const tables[] = {
        [FERRY_API_HOST] = &host_lane_ops,
        [FERRY_API_CUDA] = &cuda_lane_ops,
        [FERRY_API_OPENCL] = &opencl_lane_ops,
    };
    *self = (lane){.ops = tables[api], .api = api};
    return self->ops->open ? self->ops->open(self, device) : FERRY_OK;
}

void lane_close(lane *self)
{
    if (self->queue)
        self->ops->close(self);
    *self = (lane){0};
}

ferry_status lane_read(lane *self, void *host, void *buffer, size_t offset, size_t size)
{
    leg what = {buffer, offset, host, size, .to_host = true, .blocking = true};
    return self->ops->move(self, &what);
}

ferry_status lane_write(lane *self, void *buffer, size_t offset, const void *host, size_t size)
{
    leg what = {buffer, offset, (void *)host, size, .blocking = true};
    return self->ops->move(self, &what);
}

bool lane_has_kernel(lane *self, lane_kernel kernel)
{
    return self->kernels[kernel] || (self->ops->load && self->ops->load(self, kernel) == FERRY_OK);
}

bool lanes_can_link(const lane *a, const lane *b)
{
    if (a->api != b->api || a->api == FERRY_API_HOST)
        return false;
    return a->api == FERRY_API_CUDA || a->context == b->context;
}
