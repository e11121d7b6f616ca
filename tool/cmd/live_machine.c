#include "tool/cmd/live_machine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <gpuferry/explain.h>

#include "tool/bench/library.h"
#include "tool/model/machine_plan.h"

#define SMALL_COPY (4 * KIB)

static ferry_status discover(ferry_context *context, machine **out)
{
    size_t device_count;
    size_t count = 0;
    TRY(from_library(ferry_device_count(context, &device_count)));
    visible_gpu visible[2 * MAX_GPUS];
    for (size_t i = 0; i < device_count && count < COUNT_OF(visible); i++) {
        ferry_device *device;
        ferry_device_info info;
        TRY(from_library(ferry_device_at(context, i, &device)));
        TRY(describe_device(device, &info));
        if (info.kind == FERRY_DEVICE_GPU)
            visible[count++] = (visible_gpu){info.name, info.model, info.pci, info.uuid};
    }
    return machine_discover(visible, count, out);
}

static ferry_status explain(ferry_buffer *dst, ferry_buffer *src, size_t size, ferry_route route,
                            ferry_explanation *out)
{
    *out = (ferry_explanation){.size = sizeof *out};
    return from_library(ferry_explain(dst, src, size, NULL, route, out));
}

static void learn_access(machine *m, machine_pair *pair, const ferry_explanation *peer)
{
    if (peer->verdict != FERRY_VERDICT_UNAVAILABLE)
        pair->peer_access = ANSWER_YES;
    else if (strstr(peer->reason, "by a setting"))
        machine_note(m, "A setting disables the peer route here: copies go through the host, "
                        "whatever the links allow.");
    else
        pair->peer_access = ANSWER_NO;
}

static ferry_status learn_route(machine *m, machine_pair *pair, ferry_buffer *dst,
                                ferry_buffer *src, ferry_route route)
{
    ferry_explanation small;
    ferry_explanation large;
    TRY(explain(dst, src, SMALL_COPY, route, &small));
    TRY(explain(dst, src, LARGE_COPY, route, &large));
    if (route == FERRY_ROUTE_PEER)
        learn_access(m, pair, &large);
    route_rate *rate = &pair->measured[route];
    rate->broken = large.verdict >= FERRY_VERDICT_CORRUPT;
    if (large.seconds > small.seconds && small.seconds > 0) {
        double seconds_a_byte = (large.seconds - small.seconds) / (double)(LARGE_COPY - SMALL_COPY);
        rate->gbps = 1e-9 / seconds_a_byte;
        rate->latency_us = fmax(0, 1e6 * (small.seconds - seconds_a_byte * (double)SMALL_COPY));
    }
    return FERRY_OK;
}

static ferry_status learn_pairs(machine *m, ferry_buffer *const *buffers)
{
    bool any_timed = false;
    for (size_t src = 0; src < m->gpu_count; src++) {
        for (size_t dst = 0; dst < m->gpu_count; dst++) {
            if (src == dst || !buffers[src] || !buffers[dst])
                continue;
            machine_pair *pair = machine_pair_at(m, src, dst);
            for (ferry_route route = FERRY_ROUTE_PEER; (int)route < ROUTE_COUNT; route++)
                TRY(learn_route(m, pair, buffers[dst], buffers[src], route));
            any_timed |= pair->measured[FERRY_ROUTE_STAGED].gbps > 0;
        }
    }
    if (!any_timed)
        machine_note(m, "No route has been timed since this machine started; `gpuferry doctor` "
                        "times them all.");
    return FERRY_OK;
}

/* A GPU that is full, or held by another process, still has its place in the topology. */
static ferry_buffer *probe_buffer(ferry_context *context, machine *m, const char *name)
{
    ferry_device *device;
    ferry_buffer *buffer;
    if (ferry_device_find(context, name, &device) == FERRY_OK &&
        ferry_buffer_alloc(device, 1, NULL, &buffer) == FERRY_OK)
        return buffer;
    machine_note(m, "Peer access and timings of %s do not show: %s.", name, ferry_last_error());
    return NULL;
}

ferry_status topo_live(ferry_context *context, machine **out)
{
    machine *m;
    TRY(discover(context, &m));
    ferry_status status = FERRY_OK;
    if (m->gpu_count > 1) {
        ferry_buffer *buffers[MAX_GPUS] = {0};
        for (size_t i = 0; i < m->gpu_count; i++)
            buffers[i] = probe_buffer(context, m, m->gpus[i].name);
        status = learn_pairs(m, buffers);
        for (size_t i = 0; i < m->gpu_count; i++)
            ferry_buffer_release(buffers[i]);
    }
    if (status == FERRY_OK)
        *out = m;
    else
        machine_free(m);
    return status;
}
