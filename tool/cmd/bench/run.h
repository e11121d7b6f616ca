/* One run of `gpuferry bench`: what was asked, what that means on this machine, what was found. */
#ifndef FERRY_TOOL_CMD_BENCH_RUN_H
#define FERRY_TOOL_CMD_BENCH_RUN_H

#include "tool/bench/result.h"
#include "tool/cmd/bench/patterns.h"
#include "tool/cmd/copy_options.h"
#include "tool/cmd/options.h"

typedef struct route_choice {
    bool given;
    bool all;
    ferry_route route;
} route_choice;

typedef struct bench_settings {
    const char *from, *to; /* both or neither */
    const char *input;
    const char *save, *html;
    size_list sizes;
    route_choice route;
    size_t chunk;
    double seconds;
    bool pinned_host;
    uint32_t patterns; /* a bit for each pattern_kind */
    layout_spec layout;
    ferry_type type;
    compression_choice compression;
} bench_settings;

typedef struct bench_pair {
    bench_device *from, *to;
} bench_pair;

typedef struct bench_run {
    const bench_settings *settings;
    bench_device *devices;
    size_t device_count;
    bench_pair *pairs;
    size_t pair_count;
    bench_device host; /* for patterns, whose named devices need not include it */
    size_list sizes;
    double seconds;        /* for each pair and size */
    double warmup_seconds; /* of the pair being measured */
    unsigned char *payload;
    ferry_type type; /* the user's, or the input's */
    result_list results;
    pattern_list patterns;
} bench_run;

/* Finds the devices, settles the defaults and makes the payload. Close it even after a failure. */
ferry_status bench_run_open(bench_run *bench, ferry_context *context,
                            const bench_settings *settings);
void bench_run_close(bench_run *bench);

/* The options of the pair's first or only row. */
ferry_copy_options bench_run_copy_options(const bench_run *bench, bench_pair pair);

static inline const char *bench_run_host_memory(const bench_run *bench)
{
    return bench->settings->pinned_host || bench->settings->patterns ? "pinned" : "pageable";
}

/* Says how one device stood in for two; NULL if none did, or the user chose a pair's route. */
const char *bench_run_self_note(const bench_run *bench);

#endif
