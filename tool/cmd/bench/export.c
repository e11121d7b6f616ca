#include "tool/cmd/bench/export.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "tool/bench/baselines.h"
#include "tool/cmd/live_machine.h"

/* A machine file quotes the rate of a large copy and the time of a small one. */
#define RATE_FROM MIB
#define LATENCY_UP_TO (16 * KIB)

/* The machine's GPUs at the ends of a copy; NO_INDEX for the host or a device that is none. */
typedef struct ends {
    int src, dst;
    bool with_host;
} ends;

static ends ends_of(const machine *m, const ferry_device_info *src, const ferry_device_info *dst)
{
    return (ends){machine_find_gpu(m, src->name), machine_find_gpu(m, dst->name),
                  src->api == FERRY_API_HOST || dst->api == FERRY_API_HOST};
}

/* NULL unless the ends are GPUs under the API that the machine describes, and the bytes travel. */
static route_rate *rate_between(machine *m, const ferry_device_info *src,
                                const ferry_device_info *dst, ferry_route route)
{
    ends at = ends_of(m, src, dst);
    if (at.src == NO_INDEX || at.dst == NO_INDEX || strcmp(m->gpus[at.src].name, src->name) != 0 ||
        strcmp(m->gpus[at.dst].name, dst->name) != 0)
        return NULL;
    if (at.src == at.dst)
        return route == FERRY_ROUTE_STAGED ? &m->gpus[at.src].round_trip : NULL;
    return &machine_pair_at(m, (size_t)at.src, (size_t)at.dst)->measured[route];
}

/* NULL unless one end is the host and the other a GPU. */
static machine_gpu *gpu_facing_host(machine *m, ends at, host_direction *direction)
{
    int gpu = at.src == NO_INDEX ? at.dst : at.src;
    *direction = at.src == NO_INDEX ? FROM_HOST : TO_HOST;
    return at.with_host && gpu != NO_INDEX ? &m->gpus[gpu] : NULL;
}

static void enter_host_baselines(machine *m, const result *row)
{
    ends at = ends_of(m, row->src, row->dst);
    const timing *out = result_baseline(row, BASELINE_D2H);
    const timing *in = result_baseline(row, BASELINE_H2D);
    if (out && at.src != NO_INDEX)
        m->gpus[at.src].host_gbps[TO_HOST] = result_gbps(row, out);
    if (in && at.dst != NO_INDEX)
        m->gpus[at.dst].host_gbps[FROM_HOST] = result_gbps(row, in);
}

static void enter_result(machine *m, const result *row, size_t smallest, size_t largest)
{
    route_rate *rate = rate_between(m, row->src, row->dst, row->report.route);
    if (row->bytes == largest && largest >= RATE_FROM)
        enter_host_baselines(m, row);
    if (!rate)
        return;
    if (row->ours.wrong || rate->broken)
        *rate = (route_rate){.broken = true};
    else if (row->bytes == largest && largest >= RATE_FROM)
        rate->gbps = result_gbps(row, &row->ours);
    else if (row->bytes == smallest && smallest <= LATENCY_UP_TO)
        rate->latency_us = timing_us(&row->ours);
}

static void enter_flow(machine *m, pattern_kind kind, size_t size, const pattern_flow *flow)
{
    static const traffic_pattern patterns[] = {[PATTERN_BIDIR] = TRAFFIC_BIDIR,
                                               [PATTERN_RING] = TRAFFIC_RING,
                                               [PATTERN_ALL_TO_ALL] = TRAFFIC_ALL_TO_ALL};
    double alone = (double)size / flow->alone_seconds / 1e9;
    double loaded = (double)size / flow->loaded_seconds / 1e9;
    route_rate *rate = rate_between(m, &flow->from->info, &flow->to->info, flow->route);
    host_direction direction;
    machine_gpu *gpu =
        gpu_facing_host(m, ends_of(m, &flow->from->info, &flow->to->info), &direction);
    if (rate && (flow->wrong || rate->broken)) {
        *rate = (route_rate){.broken = true};
    } else if (rate && size >= RATE_FROM) {
        rate->gbps = alone;
        rate->loaded_gbps[patterns[kind]] = loaded;
    } else if (gpu && !flow->wrong && size >= RATE_FROM && kind != PATTERN_HOST_BOTH_WAYS) {
        gpu->host_gbps[direction] = alone;
        gpu->loaded_host_gbps[direction] = loaded;
    }
}

static void enter_measurements(machine *m, const bench_run *bench)
{
    size_t smallest = SIZE_MAX;
    size_t largest = 0;
    for (size_t i = 0; i < bench->sizes.count; i++) {
        smallest = min_size(smallest, bench->sizes.values[i]);
        largest = max_size(largest, bench->sizes.values[i]);
    }
    for (size_t i = 0; i < bench->results.count; i++) {
        const result *row = &bench->results.rows[i];
        if (!row->layout && !row->report.compressed) /* only these rates are the link's own */
            enter_result(m, row, smallest, largest);
    }

    /* Except for `bidir`, a machine file's rates under load mean that every GPU was taking part. */
    bool everyone = bench->patterns.member_count == m->gpu_count;
    for (const pattern_result *row = bench->patterns.rows;
         row < bench->patterns.rows + bench->patterns.count; row++) {
        bool is_largest = bench->sizes.count == 1 || row->group.size == largest;
        if (is_largest && (everyone || row->kind == PATTERN_BIDIR))
            for (size_t i = 0; i < row->group.count; i++)
                enter_flow(m, row->kind, row->group.size, &row->group.flows[i]);
    }
    if (largest < RATE_FROM)
        machine_note(m, "The bench copied less than %s at a time, which gives no rate.",
                     text_of_size(RATE_FROM).text);
}

ferry_status bench_export(const bench_run *bench)
{
    const bench_settings *settings = bench->settings;
    if (!settings->save && !settings->html)
        return FERRY_OK;
    machine *live;
    TRY(topo_live(bench->devices->context, &live));
    enter_measurements(live, bench);
    ferry_status status = settings->save ? machine_save(live, settings->save) : FERRY_OK;
    if (status == FERRY_OK && settings->html)
        status = bench_write_page(bench, live, settings->html);
    machine_free(live);
    return status;
}
