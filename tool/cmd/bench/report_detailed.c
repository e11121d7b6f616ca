/* Lines for regions, lists and typed copies, whose baselines differ from run to run. */
#include <string.h>

#include "base/text.h"
#include "tool/bench/baselines.h"
#include "tool/bench/tensor/tensor.h"
#include "tool/cmd/bench/report.h"

static bool is_shown(const result *row, const timing *baseline)
{
    return !baseline->wrong && (row->layout || strcmp(baseline->name, BASELINE_BEST) == 0 ||
                                strcmp(baseline->name, BASELINE_UNCOMPRESSED) == 0);
}

static void print_heading(const bench_run *bench, const result *row)
{
    printf(
        "\n%s -> %s, %s of %s (ratio: payload over wire bytes; /x: our rate over baseline x's)\n",
        row->src->name, row->dst->name, row->layout ? row->layout : "contiguous copies",
        tensor_type_name(bench->type));
    for (size_t i = 0; row->layout && i < row->baseline_count; i++) {
        const timing *baseline = &row->baselines[i];
        if (is_shown(row, baseline))
            printf("  %s: %.1f us, %.2f GB/s%s%s\n", baseline->name, timing_us(baseline),
                   result_gbps(row, baseline), baseline->label[0] ? ", " : "", baseline->label);
    }
    printf("%9s %-8s %-16s %9s %10s %7s %4s %10s %5s\n", "size", "call", "route", "chunk", "us",
           "GB/s", "cpu", "wire", "ratio");
}

void report_detailed_line(const bench_run *bench, const result *row, bool starts_pair)
{
    if (starts_pair)
        print_heading(bench, row);
    char route[32];
    bool among_forced = bench->settings->route.all && row->requested == FERRY_ROUTE_AUTO;
    snprintf(route, sizeof route, "%s%s%s", among_forced ? "auto:" : "",
             ferry_route_name(row->report.route), row->report.compressed ? "+codec" : "");
    printf("%9s %-8s %-16s %9s %10.1f %7.2f %4.1f %10s %5.3f", text_of_size(row->bytes).text,
           row->prepared ? "prepared" : "one-shot", route,
           row->report.chunk_size ? text_of_size(row->report.chunk_size).text : "-",
           timing_us(&row->ours), result_gbps(row, &row->ours), row->ours.cores,
           text_of_size(row->report.wire_bytes).text, result_wire_ratio(row));
    for (size_t i = 0; i < row->baseline_count; i++)
        if (is_shown(row, &row->baselines[i]))
            printf("  /%s %.3f", row->baselines[i].name,
                   row->baselines[i].seconds / row->ours.seconds);
    puts(row->ours.wrong ? "  WRONG BYTES" : "");
    fflush(stdout);
}
