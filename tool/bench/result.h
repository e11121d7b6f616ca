/* What a bench found: one row for each pair, size and route. */
#ifndef FERRY_TOOL_BENCH_RESULT_H
#define FERRY_TOOL_BENCH_RESULT_H

#include "tool/bench/timer.h"

enum { RESULT_BASELINES = 12 };

typedef struct result {
    const ferry_device_info *src, *dst;
    size_t bytes;
    const char *layout; /* of a region or list; NULL for a contiguous copy */
    bool prepared;
    ferry_route requested;
    ferry_report report;
    timing ours;
    double predicted_seconds; /* by the planner; 0 without timings */
    double warmup_seconds;    /* what ferry_warmup() took for the pair */
    timing baselines[RESULT_BASELINES];
    size_t baseline_count;
    uint64_t peak_pinned_bytes;  /* of the context, so far */
    uint64_t driver_allocations; /* during the timed rounds */
    uint32_t broken_routes;      /* FERRY_ROUTE_BITs that failed their proof, and have no row */
} result;

/* Starts zeroed; free() its rows. */
typedef struct result_list {
    result *rows;
    size_t count, capacity;
} result_list;

/* Warms up and times `comparison`, and fills in the library's use of memory. */
ferry_status result_run_comparison(result *row, timer *comparison, ferry_context *context,
                                   double seconds);

ferry_status result_list_add(result_list *list, const result *row);

/* Lists `fastest` again as the baseline `name`, with a label that says which variant it was. */
void result_add_fastest(result *row, const char *name, const timing *fastest);

/* NULL if it was not measured or delivered wrong bytes. */
const timing *result_baseline(const result *row, const char *name);

/* Whether any copy was wrong, or a route broken. */
bool result_has_fault(const result *row);

static inline double result_gbps(const result *row, const timing *of)
{
    return (double)row->bytes / of->seconds / 1e9;
}

/* Above 1 where compression saved bytes. */
static inline double result_wire_ratio(const result *row)
{
    return row->report.wire_bytes ? (double)row->bytes / (double)row->report.wire_bytes : 1;
}

static inline double timing_us(const timing *of)
{
    return of->seconds * 1e6;
}

#endif
