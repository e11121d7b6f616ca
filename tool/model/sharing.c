/*
 * Every link is full duplex and works without pause while it has bytes to carry, so the transfers
 * last as long as the busiest link, or the slowest transfer, needs.
 */
#include "tool/model/sharing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "tool/model/machine_plan.h"
#include "tool/topology/pci.h"

/* The most that NCCL assumes of any CPU. */
#define SOCKET_LINK_GBPS 40.0

/* Direct meshes have at most six NVLinks for a pair; bridges have more, but join only two GPUs. */
enum { MAX_LINKS_IN_A_MESH = 6 };

/* Each GPU, or group of them, has one link of each level, in each direction. */
typedef enum level {
    OWN_LINK,
    SWITCH_UPLINK,
    TREE_UPLINK,
    SOCKET_LINK,
    FABRIC_PORT,
    LEVEL_COUNT
} level;

typedef struct shared_link {
    double bytes;
    double gbps; /* at least that of any transfer that crosses it */
} shared_link;

typedef struct model {
    const machine *m;
    size_t groups[LEVEL_COUNT][MAX_GPUS];
    shared_link links[LEVEL_COUNT][MAX_GPUS][HOST_DIRECTION_COUNT];
    bool switched[MAX_GPUS];
    double to_peer[]; /* bytes, for each ordered pair */
} model;

static ferry_status check_flow(const machine *m, const flow *f)
{
    int count = (int)m->gpu_count;
    if (f->src < FLOW_HOST || f->dst < FLOW_HOST || f->src >= count || f->dst >= count ||
        f->src == f->dst || !route_name(f->route))
        return fail(FERRY_INVALID, "a transfer from %d to %d is not possible among %d GPUs", f->src,
                    f->dst, count);
    return FERRY_OK;
}

static bool touches_host(const flow *f)
{
    return f->src == FLOW_HOST || f->dst == FLOW_HOST;
}

static ferry_route route_of_flow(const machine *m, const flow *f)
{
    if (f->route != FERRY_ROUTE_AUTO || touches_host(f))
        return f->route;
    pair_plan planned;
    plan_pair(m, (size_t)f->src, (size_t)f->dst, f->bytes, &planned);
    return planned.route;
}

static size_t gpu_of_host_flow(const flow *f, host_direction *direction)
{
    *direction = f->dst == FLOW_HOST ? TO_HOST : FROM_HOST;
    return (size_t)(f->dst == FLOW_HOST ? f->src : f->dst);
}

static route_cost cost_alone(const machine *m, const flow *f, ferry_route route)
{
    if (!touches_host(f))
        return plan_route_cost(m, (size_t)f->src, (size_t)f->dst, route);
    host_direction direction;
    size_t gpu = gpu_of_host_flow(f, &direction);
    return (route_cost){.gbps = plan_host_gbps(m, gpu, direction),
                        .measured = m->gpus[gpu].host_gbps[direction] > 0};
}

static double *bytes_between(model *load, int src, int dst)
{
    return &load->to_peer[(size_t)src * load->m->gpu_count + (size_t)dst];
}

/* Whether the flows are the ones that run while `pattern` is measured, each once. */
static bool is_pattern(model *load, const flow *flows, size_t count, traffic_pattern pattern)
{
    size_t n = load->m->gpu_count;
    const size_t counts[] = {
        [TRAFFIC_BIDIR] = 2, [TRAFFIC_RING] = n, [TRAFFIC_ALL_TO_ALL] = n * (n - 1)};
    for (const flow *f = flows; f < flows + count; f++) {
        if (touches_host(f) || *bytes_between(load, f->src, f->dst) != (double)f->bytes)
            return false;
        if (pattern == TRAFFIC_BIDIR && *bytes_between(load, f->dst, f->src) == 0)
            return false;
        if (pattern == TRAFFIC_RING && (size_t)f->dst != ((size_t)f->src + 1) % n)
            return false;
    }
    return count == counts[pattern];
}

/* 0 unless every flow was measured under this very load. */
static double seconds_as_pattern(model *load, const flow *flows, size_t count,
                                 traffic_pattern pattern)
{
    if (!is_pattern(load, flows, count, pattern))
        return 0;
    double seconds = 0;
    for (const flow *f = flows; f < flows + count; f++) {
        const route_rate *rate = &machine_pair_at(load->m, (size_t)f->src, (size_t)f->dst)
                                      ->measured[route_of_flow(load->m, f)];
        route_cost cost = {rate->loaded_gbps[pattern], rate->latency_us, true};
        if (cost.gbps == 0)
            return 0;
        seconds = fmax(seconds, route_cost_seconds(cost, f->bytes));
    }
    return seconds;
}

static double seconds_as_host_pattern(const machine *m, const flow *flows, size_t count)
{
    bool seen[MAX_GPUS] = {0};
    double seconds = 0;
    for (const flow *f = flows; f < flows + count; f++) {
        if (count != m->gpu_count || !touches_host(f) ||
            (f->src == FLOW_HOST) != (flows->src == FLOW_HOST))
            return 0;
        host_direction direction;
        size_t gpu = gpu_of_host_flow(f, &direction);
        route_cost cost = {.gbps = m->gpus[gpu].loaded_host_gbps[direction]};
        if (seen[gpu] || cost.gbps == 0)
            return 0;
        seen[gpu] = true;
        seconds = fmax(seconds, route_cost_seconds(cost, f->bytes));
    }
    return seconds;
}

static double seconds_as_measured(model *load, const flow *flows, size_t count)
{
    double seconds = seconds_as_host_pattern(load->m, flows, count);
    for (traffic_pattern pattern = 0; pattern < TRAFFIC_PATTERN_COUNT && seconds == 0; pattern++)
        seconds = seconds_as_pattern(load, flows, count, pattern);
    return seconds;
}

static bool is_on_nvswitch(const machine *m, size_t gpu)
{
    size_t wide_links = 0;
    bool has_links = true;
    for (size_t other = 0; other < m->gpu_count; other++) {
        const machine_pair *pair = machine_pair_at(m, gpu, other);
        wide_links += pair->link.kind == LINK_NVLINK && pair->link.count > MAX_LINKS_IN_A_MESH;
        has_links &= other == gpu || pair->link.kind == LINK_NVLINK;
    }
    /* No mesh reaches every one of more than four GPUs. */
    return m->gpus[gpu].switch_links > 0 || wide_links > 1 || (has_links && m->gpu_count > 4);
}

/* The uplink of the switch nearest to the GPU, or of the one farthest from it. */
static double switch_gbps(const machine *m, size_t gpu, bool farthest)
{
    double gbps = 0;
    for (int node = m->gpus[gpu].pci_node; node != NO_INDEX; node = m->pci_nodes[node].parent)
        if (m->pci_nodes[node].kind == PCI_SWITCH && (farthest || gbps == 0))
            gbps = machine_uplink_gbps(m, node);
    return gbps;
}

static void lay_links(model *load)
{
    const machine *m = load->m;
    pci_group_gpus(m, LINK_PIX, load->groups[SWITCH_UPLINK]);
    pci_group_gpus(m, LINK_PXB, load->groups[TREE_UPLINK]);
    pci_group_gpus(m, LINK_NODE, load->groups[SOCKET_LINK]);
    for (size_t gpu = 0; gpu < m->gpu_count; gpu++) {
        load->groups[OWN_LINK][gpu] = load->groups[FABRIC_PORT][gpu] = gpu;
        load->switched[gpu] = is_on_nvswitch(m, gpu);
        for (host_direction way = 0; way < HOST_DIRECTION_COUNT; way++) {
            double own = plan_host_gbps(m, gpu, way);
            load->links[OWN_LINK][gpu][way].gbps = own;
            load->links[SWITCH_UPLINK][gpu][way].gbps = fmax(own, switch_gbps(m, gpu, false));
            load->links[TREE_UPLINK][gpu][way].gbps = fmax(own, switch_gbps(m, gpu, true));
            load->links[SOCKET_LINK][gpu][way].gbps = SOCKET_LINK_GBPS;
        }
    }
}

static void cross(model *load, level at, const flow *f, double gbps)
{
    const int ends[] = {[TO_HOST] = f->src, [FROM_HOST] = f->dst};
    for (host_direction way = 0; way < HOST_DIRECTION_COUNT; way++) {
        if (ends[way] == FLOW_HOST)
            continue;
        shared_link *link = &load->links[at][load->groups[at][ends[way]]][way];
        link->bytes += (double)f->bytes;
        link->gbps = fmax(link->gbps, gbps);
    }
}

static void lay_flow(model *load, const flow *f, ferry_route route, double gbps)
{
    bool to_host = touches_host(f), direct = !to_host && route == FERRY_ROUTE_PEER;
    if (direct &&
        link_is_fabric(machine_pair_at(load->m, (size_t)f->src, (size_t)f->dst)->link.kind)) {
        if (load->switched[f->src] && load->switched[f->dst])
            cross(load, FABRIC_PORT, f, gbps);
        return;
    }
    for (level at = OWN_LINK; at <= SOCKET_LINK; at++) {
        bool leaves_group = !to_host && load->groups[at][f->src] != load->groups[at][f->dst];
        if (leaves_group || (!direct && at != SOCKET_LINK))
            cross(load, at, f, gbps);
    }
}

/* Links that tie keep the first, and nearest, description. */
static bool lengthens(forecast *result, double seconds)
{
    if (seconds <= result->seconds * (1 + 1e-9))
        return false;
    result->seconds = seconds;
    return true;
}

static void weigh_links(const model *load, double latency_us, forecast *result)
{
    static const char *const names[] = {[OWN_LINK] = "the host link of",
                                        [SWITCH_UPLINK] = "the uplink of the PCIe switch above",
                                        [TREE_UPLINK] = "the uplink of the top PCIe switch above",
                                        [SOCKET_LINK] =
                                            "the link between sockets, at the socket of",
                                        [FABRIC_PORT] = "the NVLinks of"};
    for (level at = 0; at < LEVEL_COUNT; at++) {
        for (size_t i = 0; i < load->m->gpu_count * HOST_DIRECTION_COUNT; i++) {
            size_t gpu = i / HOST_DIRECTION_COUNT;
            size_t way = i % HOST_DIRECTION_COUNT;
            const shared_link *link = &load->links[at][gpu][way];
            if (link->bytes > 0 &&
                lengthens(result, latency_us * 1e-6 + link->bytes / (link->gbps * 1e9)))
                snprintf(result->bottleneck, sizeof result->bottleneck, "%s GPU %zu, %s", names[at],
                         gpu, way == TO_HOST ? "outward" : "inward");
        }
    }
}

static ferry_status predict_by_model(model *load, const flow *flows, size_t count, forecast *result)
{
    lay_links(load);
    double min_latency = INFINITY;
    for (const flow *f = flows; f < flows + count; f++) {
        ferry_route route = route_of_flow(load->m, f);
        route_cost cost = cost_alone(load->m, f, route);
        if (cost.gbps == 0)
            return fail(FERRY_UNSUPPORTED, "nothing gives a rate for the transfer from %d to %d",
                        f->src, f->dst);
        lay_flow(load, f, route, cost.gbps);
        min_latency = fmin(min_latency, cost.latency_us);
        result->measured = count == 1 && cost.measured;

        size_t bytes = f->bytes;
        if (!touches_host(f)) {
            const route_rate *rate =
                &machine_pair_at(load->m, (size_t)f->src, (size_t)f->dst)->measured[route];
            bytes = (size_t)fmin(*bytes_between(load, f->src, f->dst), 0x1p62);
            if (*bytes_between(load, f->dst, f->src) > 0 && rate->loaded_gbps[TRAFFIC_BIDIR] > 0)
                cost.gbps = rate->loaded_gbps[TRAFFIC_BIDIR];
        }
        if (lengthens(result, route_cost_seconds(cost, bytes)))
            snprintf(result->bottleneck, sizeof result->bottleneck, "a transfer's own path");
    }
    weigh_links(load, min_latency, result);
    return FERRY_OK;
}

ferry_status sharing_predict(const machine *m, const flow *flows, size_t count, forecast *out)
{
    for (size_t i = 0; i < count; i++)
        TRY(check_flow(m, &flows[i]));
    model *load = calloc(1, sizeof *load + m->gpu_count * m->gpu_count * sizeof(double));
    if (!load)
        return fail(FERRY_NO_MEMORY, "no memory to model %zu GPUs", m->gpu_count);
    load->m = m;
    for (const flow *f = flows; f < flows + count; f++)
        if (!touches_host(f))
            *bytes_between(load, f->src, f->dst) += (double)f->bytes;

    forecast result = {.seconds = seconds_as_measured(load, flows, count)};
    ferry_status status = FERRY_OK;
    result.measured = result.seconds > 0;
    if (result.measured)
        snprintf(result.bottleneck, sizeof result.bottleneck,
                 "the slowest transfer measured under this load");
    else
        status = predict_by_model(load, flows, count, &result);
    free(load);
    if (status == FERRY_OK)
        *out = result;
    return status;
}
