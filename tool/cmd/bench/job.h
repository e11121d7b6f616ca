/* One run of `gpuferry bench`: what was asked, what that means on this machine, what was found. */
#ifndef FERRY_TOOL_CMD_BENCH_JOB_H
#define FERRY_TOOL_CMD_BENCH_JOB_H

#include "tool/bench/result.h"
#include "tool/cmd/bench/load.h"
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
    uint32_t patterns; /* a bit for each load_kind */
    shape_spec shape;
    ferry_type type;
    compression_choice compression;
} bench_settings;

typedef struct station_pair {
    station *from, *to;
} station_pair;

typedef struct bench_job {
    const bench_settings *settings;
    station *stations;
    size_t station_count;
    station_pair *pairs;
    size_t pair_count;
    station host; /* for patterns, whose named devices need not include it */
    size_list sizes;
    double seconds;        /* for each pair and size */
    double warmup_seconds; /* of the pair being measured */
    unsigned char *payload;
    ferry_type type; /* the user's, or the input's */
    result_list results;
    load_list loads;
} bench_job;

/* Finds the devices, settles the defaults and makes the payload. Close it even after a failure. */
ferry_status bench_job_open(bench_job *job, ferry_context *context, const bench_settings *settings);
void bench_job_close(bench_job *job);

/* The options of the pair's first or only row. */
ferry_copy_options bench_job_copy_options(const bench_job *job, station_pair pair);

static inline const char *bench_job_host_memory(const bench_job *job)
{
    return job->settings->pinned_host || job->settings->patterns ? "pinned" : "pageable";
}

/* Says how one device stood in for two; NULL if none did, or the user chose a pair's route. */
const char *bench_job_self_note(const bench_job *job);

#endif
