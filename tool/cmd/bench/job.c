#include "tool/cmd/bench/job.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/payload.h"
#include "tool/bench/tensor/tensor.h"
#include "tool/report/device_text.h"

#define LATENCY_SIZE (4 * KIB)
#define GPU_BANDWIDTH_SIZE (256 * MIB)
#define CPU_BANDWIDTH_SIZE (16 * MIB)
#define PAIR_SECONDS 0.8   /* for each size */
#define MATRIX_SECONDS 6.0 /* for all pairs and sizes */

enum {
    DEFAULT_SIZE_STEP = 16,
    HOST_BUFFERS = 4, /* the payload, the malloc and pinned baselines, and an end on the host */
    DEFAULT_MEMORY_SHARE = 8
};

static ferry_status add_station(bench_job *job, ferry_context *context, ferry_device *device)
{
    return station_open(&job->stations[job->station_count++], context, device);
}

static ferry_status reserve(bench_job *job, size_t stations)
{
    job->stations = calloc(stations, sizeof *job->stations);
    job->pairs = calloc(stations * stations, sizeof *job->pairs);
    return job->stations && job->pairs ? FERRY_OK : fail(FERRY_NO_MEMORY, "no memory for devices");
}

static ferry_status open_named_pair(bench_job *job, ferry_context *context)
{
    ferry_device *from;
    ferry_device *to;
    TRY(from_library(ferry_device_find(context, job->settings->from, &from)));
    TRY(from_library(ferry_device_find(context, job->settings->to, &to)));
    TRY(reserve(job, 2));
    TRY(add_station(job, context, from));
    if (to != from)
        TRY(add_station(job, context, to));
    job->pairs[job->pair_count++] = (station_pair){job->stations, &job->stations[to != from]};
    return FERRY_OK;
}

static ferry_status open_all_pairs(bench_job *job, ferry_context *context)
{
    size_t count;
    TRY(from_library(ferry_device_count(context, &count)));
    if (count < 2)
        return fail(FERRY_NOT_FOUND,
                    "there is no CUDA or OpenCL device to measure; `gpuferry devices` says why");
    TRY(reserve(job, count));
    for (size_t i = 0; i < count; i++) {
        ferry_device *device;
        TRY(from_library(ferry_device_at(context, i, &device)));
        TRY(add_station(job, context, device));
    }
    for (size_t from = 0; from < count; from++)
        for (size_t to = 0; to < count; to++)
            if (from != to || !station_is_host(&job->stations[from]))
                job->pairs[job->pair_count++] =
                    (station_pair){&job->stations[from], &job->stations[to]};
    return FERRY_OK;
}

static size_t host_memory(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

/* Past this the buffers cannot fit, and trying could get the process killed. */
static size_t size_limit(const bench_job *job)
{
    size_t limit = host_memory() / HOST_BUFFERS;
    for (size_t i = 0; i < job->station_count; i++)
        if (job->stations[i].info.memory_bytes)
            limit = min_size(limit, job->stations[i].info.memory_bytes);
    return limit;
}

static void choose_default_sizes(bench_job *job)
{
    size_t largest = CPU_BANDWIDTH_SIZE;
    for (size_t i = 0; i < job->station_count; i++)
        if (!station_is_host(&job->stations[i]) && !device_caveat(&job->stations[i].info))
            largest = GPU_BANDWIDTH_SIZE;
    while (largest > MIB && largest > size_limit(job) / DEFAULT_MEMORY_SHARE)
        largest /= 2;

    size_list *sizes = &job->sizes;
    size_t smaller_than = job->settings->from ? largest : LATENCY_SIZE + 1;
    if (job->settings->patterns)
        smaller_than = 0;
    for (size_t size = LATENCY_SIZE; size < smaller_than; size *= DEFAULT_SIZE_STEP)
        sizes->values[sizes->count++] = size;
    sizes->values[sizes->count++] = largest;
}

static size_t largest_of(const size_list *sizes)
{
    size_t largest = 0;
    for (size_t i = 0; i < sizes->count; i++)
        largest = max_size(largest, sizes->values[i]);
    return largest;
}

static ferry_status check_fit(const bench_job *job, const char *what, size_t size)
{
    if (size <= size_limit(job))
        return FERRY_OK;
    return fail(FERRY_NO_MEMORY,
                "%s is too large: host and device memory allow copies of at most %s here", what,
                text_of_size(size_limit(job)).text);
}

/* Without sizes, the file's own is the one measured. */
static ferry_status load_payload(bench_job *job)
{
    const char *path = job->settings->input;
    size_t largest = largest_of(&job->sizes);
    TRY(check_fit(job, text_of_size(largest).text, largest));
    if (!path)
        return payload_create(largest, NULL, 0, &job->payload);

    input file;
    TRY(tensor_read(path, largest ? largest + PAYLOAD_SLACK : size_limit(job) + 1, &job->type,
                    &file));
    if (!largest)
        largest = job->sizes.values[job->sizes.count++] = file.size;
    ferry_status status = check_fit(job, path, largest);
    if (status == FERRY_OK)
        status = payload_create(largest, file.bytes, file.size, &job->payload);
    free(file.bytes);
    return status;
}

ferry_status bench_job_open(bench_job *job, ferry_context *context, const bench_settings *settings)
{
    *job = (bench_job){.settings = settings, .sizes = settings->sizes, .type = settings->type};
    if (settings->shape.kind != SHAPE_FLAT)
        job->sizes = (size_list){{shape_span(&settings->shape)}, 1};
    TRY(settings->from ? open_named_pair(job, context) : open_all_pairs(job, context));
    if (!job->sizes.count && !settings->input)
        choose_default_sizes(job);
    TRY(load_payload(job));
    if (settings->compression.mode == FERRY_COMPRESS_ON && job->type == FERRY_TYPE_BYTES)
        return fail(FERRY_INVALID, "--compress on needs a type: give --dtype, or an --input with "
                                   "bf16, fp16 or fp32 tensors");

    double share = MATRIX_SECONDS / (double)(job->pair_count * job->sizes.count);
    job->seconds =
        settings->from || settings->patterns || share > PAIR_SECONDS ? PAIR_SECONDS : share;
    if (settings->seconds > 0)
        job->seconds = settings->seconds;
    return FERRY_OK;
}

void bench_job_close(bench_job *job)
{
    for (size_t i = 0; i < job->station_count; i++)
        station_close(&job->stations[i]);
    if (job->host.device)
        station_close(&job->host);
    loads_free(&job->loads);
    free(job->results.rows);
    free(job->payload);
    free(job->pairs);
    free(job->stations);
}

/* A copy within a device says nothing about its link, so it is made only on request. */
static bool leaves_and_returns(const bench_job *job, station_pair pair)
{
    const route_choice *choice = &job->settings->route;
    return pair.from == pair.to && !station_is_host(pair.from) && (!choice->given || choice->all);
}

static bool forces_staged(const bench_job *job)
{
    return !job->settings->from && !job->settings->route.all;
}

ferry_copy_options bench_job_copy_options(const bench_job *job, station_pair pair)
{
    ferry_copy_options options = {
        .size = sizeof options,
        .route = job->settings->route.route,
        .chunk_size = job->settings->chunk,
        .type = job->type,
        .compression = job->settings->compression.mode,
    };
    if (!leaves_and_returns(job, pair))
        return options;
    if (forces_staged(job))
        options.route = FERRY_ROUTE_STAGED;
    else
        options.avoid_routes = FERRY_ROUTE_BIT(FERRY_ROUTE_LOCAL);
    return options;
}

const char *bench_job_self_note(const bench_job *job)
{
    if (job->loads.one_card)
        return "Only one card takes part, so all transfers share its link to the host. That is not "
               "a multi-GPU measurement.";
    for (size_t i = 0; !job->settings->patterns && i < job->pair_count; i++) {
        if (!leaves_and_returns(job, job->pairs[i]))
            continue;
        return forces_staged(job)
                   ? "A device against itself is forced through `staged`: the bytes go out to the "
                     "host and back. That is not a multi-GPU measurement."
                   : "A device against itself: the automatic choice leaves out `local`, so the "
                     "bytes go out to the host and back. That is not a multi-GPU measurement.";
    }
    return NULL;
}
