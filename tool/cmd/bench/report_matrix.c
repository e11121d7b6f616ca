#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "tool/bench/baselines.h"
#include "tool/cmd/bench/report.h"

/* Below this size a matrix shows time, and from it on, rate. */
#define BANDWIDTH_FROM MIB

enum { CELL_SIZE = 64, COLUMN_GAP = 3 };

static const result *find_row(const bench_run *bench, size_t from, size_t to, size_t size)
{
    for (size_t i = 0; i < bench->results.count; i++) {
        const result *row = &bench->results.rows[i];
        if (row->src == &bench->devices[from].info && row->dst == &bench->devices[to].info &&
            row->bytes == size)
            return row;
    }
    return NULL;
}

/* Returns the text's length. */
static int format_cell(const result *row, char cell[CELL_SIZE])
{
    if (!row)
        return snprintf(cell, CELL_SIZE, "-");
    if (row->ours.wrong)
        return snprintf(cell, CELL_SIZE, "WRONG BYTES");
    const timing *naive = result_baseline(row, BASELINE_MALLOC);
    if (!naive)
        naive = result_baseline(row, BASELINE_DRIVER);
    char gain[16] = "";
    if (naive)
        snprintf(gain, sizeof gain, " %.1fx", naive->seconds / row->ours.seconds);
    double figure =
        row->bytes < BANDWIDTH_FROM ? timing_us(&row->ours) : result_gbps(row, &row->ours);
    return snprintf(cell, CELL_SIZE, "%.1f %s%s", figure, ferry_route_name(row->report.route),
                    gain);
}

static void print_matrix(const bench_run *bench, size_t size)
{
    char cell[CELL_SIZE];
    int width = (int)sizeof "opencl:NN";
    for (size_t i = 0; i < bench->results.count; i++) {
        int length = format_cell(&bench->results.rows[i], cell);
        width = length > width ? length : width;
    }
    width += COLUMN_GAP;

    printf("\n%s at %s, route, and gain over the naive copy\n%-10s",
           size < BANDWIDTH_FROM ? "Latency in us" : "Bandwidth in GB/s", text_of_size(size).text,
           "from \\ to");
    for (size_t to = 0; to < bench->device_count; to++)
        printf("%*s", width, bench->devices[to].info.name);
    for (size_t from = 0; from < bench->device_count; from++) {
        printf("\n%-10s", bench->devices[from].info.name);
        for (size_t to = 0; to < bench->device_count; to++) {
            format_cell(find_row(bench, from, to, size), cell);
            printf("%*s", width, cell);
        }
    }
    putchar('\n');
}

void report_matrices(const bench_run *bench)
{
    for (size_t i = bench->sizes.count; i-- > 0;)
        print_matrix(bench, bench->sizes.values[i]);
    puts("\nThe naive copy reads into malloc memory and writes from it; to or from the host, it is "
         "the driver's own call.\n`gpuferry bench --from D --to D` compares a pair with hand-tuned "
         "code.");
}
