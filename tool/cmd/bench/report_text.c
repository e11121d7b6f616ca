#include <inttypes.h>

#include "base/text.h"
#include "base/util.h"
#include "tool/bench/baselines.h"
#include "tool/cmd/bench/report.h"
#include "tool/report/device_text.h"
#include "tool/report/terminal.h"

static const struct {
    const char *baseline;
    const char *title;
} ratio_columns[] = {
    {BASELINE_BEST, "/best"},     {BASELINE_PINNED, "/pinned"}, {BASELINE_MALLOC, "/malloc"},
    {BASELINE_DRIVER, "/driver"}, {BASELINE_D2H, "/d2h"},       {BASELINE_H2D, "/h2d"},
};

void report_devices(const bench_run *bench)
{
    for (size_t i = 0; i < bench->device_count; i++) {
        const ferry_device_info *info = &bench->devices[i].info;
        printf("%-10s %s", info->name, terminal_safe(info->model).text);
        if (bench_device_is_host(&bench->devices[i]))
            printf(" [%s]", bench_run_host_memory(bench));
        if (device_caveat(info))
            printf(" [%s]", device_caveat(info));
        putchar('\n');
    }
    if (bench_run_self_note(bench))
        puts(bench_run_self_note(bench));
    fflush(stdout);
}

static void print_heading(const bench_run *bench, const result *row)
{
    bool predicts = bench->settings->route.all;
    printf("\n%s -> %s, warm-up %.2f s (/x: our rate over baseline x's; cpu: cores busy%s)\n",
           row->src->name, row->dst->name, row->warmup_seconds,
           predicts ? "; pred: predicted time over measured" : "");
    printf("%9s %-16s %9s %10s %7s %4s", "size", "route", "chunk", "us", "GB/s", "cpu");
    if (predicts)
        printf(" %5s", "pred");
    for (size_t i = 0; i < COUNT_OF(ratio_columns); i++)
        printf(" %7s", ratio_columns[i].title);
    puts(result_baseline(row, BASELINE_BEST) ? "  best hand-tuned" : "");
}

void report_line(const bench_run *bench, const result *row, bool starts_pair)
{
    if (starts_pair)
        print_heading(bench, row);
    char route[32];
    bool among_forced = bench->settings->route.all && row->requested == FERRY_ROUTE_AUTO;
    snprintf(route, sizeof route, "%s%s", among_forced ? "auto:" : "",
             ferry_route_name(row->report.route));
    printf("%9s %-16s %9s %10.1f %7.2f %4.1f", text_of_size(row->bytes).text, route,
           row->report.chunk_size ? text_of_size(row->report.chunk_size).text : "-",
           timing_us(&row->ours), result_gbps(row, &row->ours), row->ours.cores);
    if (bench->settings->route.all && row->predicted_seconds > 0)
        printf(" %5.2f", row->predicted_seconds / row->ours.seconds);
    else if (bench->settings->route.all)
        printf(" %5s", "-");
    for (size_t i = 0; i < COUNT_OF(ratio_columns); i++) {
        const timing *baseline = result_baseline(row, ratio_columns[i].baseline);
        if (baseline)
            printf(" %7.3f", baseline->seconds / row->ours.seconds);
        else
            printf(" %7s", "-");
    }
    const timing *best = result_baseline(row, BASELINE_BEST);
    if (best)
        printf("  %.1f us, %s", timing_us(best), best->label);
    puts(row->ours.wrong ? "  WRONG BYTES" : "");
    fflush(stdout);
}

void report_closing(const bench_run *bench)
{
    uint64_t peak = 0;
    uint64_t allocations = 0;
    bool exact = true;
    for (size_t i = 0; i < bench->results.count; i++) {
        const result *row = &bench->results.rows[i];
        peak = max_size(peak, row->peak_pinned_bytes);
        /* Routes that were timed together report one shared count, so add it only once. */
        if (!row->prepared && (!bench->settings->route.all || row->requested == FERRY_ROUTE_AUTO))
            allocations += row->driver_allocations;
        exact &= !result_has_fault(row);
    }
    if (bench->results.count)
        printf("\n%s Peak pinned staging: %s. Driver allocations while timing: %" PRIu64 ".\n",
               exact ? "Every measured copy arrived byte for byte." : "FAULTS WERE FOUND.",
               text_of_size(peak).text, allocations);
}

static void complain_about(const result *row, const char *kind, const char *name, const char *fault)
{
    char sentence[256];
    snprintf(sentence, sizeof sentence, "%s -> %s, %s: %s %s %s", row->src->name, row->dst->name,
             text_of_size(row->bytes).text, kind, name, fault);
    terminal_complain(sentence);
}

bool report_faults(const result_list *results)
{
    bool found = false;
    for (size_t i = 0; i < results->count; i++) {
        const result *row = &results->rows[i];
        found |= result_has_fault(row);
        if (row->ours.wrong)
            complain_about(row, "route", ferry_route_name(row->report.route),
                           "delivered wrong bytes");
        for (size_t b = 0; b < row->baseline_count; b++)
            if (row->baselines[b].wrong)
                complain_about(row, "baseline", row->baselines[b].name, "delivered wrong bytes");
        for (unsigned route = 0; row->broken_routes >> route; route++)
            if (row->broken_routes & FERRY_ROUTE_BIT(route))
                complain_about(row, "route", ferry_route_name(route), "failed its proof");
    }
    return found;
}
