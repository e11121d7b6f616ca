/* gpuferry bench: its options, and the loop over pairs and sizes. */
#include <stdio.h>
#include <string.h>

#include <gpuferry/explain.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/shaped.h"
#include "tool/cmd/bench/export.h"
#include "tool/cmd/bench/report.h"
#include "tool/cmd/session.h"
#include "tool/common/output.h"
#include "tool/report/terminal.h"

typedef enum layout { LAYOUT_LINES, LAYOUT_MATRIX, LAYOUT_JSON } layout;

static ferry_status option_route(const char *text, void *field)
{
    route_choice *choice = field;
    *choice = (route_choice){.given = true, .all = strcmp(text, "all") == 0};
    return choice->all ? FERRY_OK : from_library(ferry_route_find(text, &choice->route));
}

static ferry_status option_host_memory(const char *text, void *field)
{
    bool is_pinned = strcmp(text, "pinned") == 0;
    if (!is_pinned && strcmp(text, "pageable") != 0)
        return fail(FERRY_INVALID, "\"%s\" is neither pageable nor pinned", text);
    *(bool *)field = is_pinned;
    return FERRY_OK;
}

#define FIELD(name) offsetof(bench_settings, name)

static const option_spec options[] = {
    {"from", "DEVICE", "source: host, cuda:N or opencl:N (default: every pair)", option_text,
     FIELD(from)},
    {"to", "DEVICE", "destination, which may be the source", option_text, FIELD(to)},
    {"sizes", "LIST", "such as 4K,256M, or 4K..1G in steps of four times", option_sizes,
     FIELD(sizes)},
    {"route", "ROUTE", "force one, such as staged or peer; or auto; or all", option_route,
     FIELD(route)},
    {"chunk", "SIZE", "force the library's chunk size", option_size, FIELD(chunk)},
    {"input", "FILE", "copy this file's tensors (safetensors, .npy) or bytes; - is standard input",
     option_text, FIELD(input)},
    {"dtype", "TYPE", "bf16, fp16 or fp32 (default: what most of the input is)", option_dtype,
     FIELD(type)},
    {"compress", "WHEN", "auto (default), on or off", option_compress, FIELD(compression)},
    {"face", "N", "copy the strided face of an N x N x N float grid", option_face, FIELD(shape)},
    {"region", "SHAPE", "copy ROWBYTESxROWS[xSLICES]:PITCH, such as 64x1000:4K", option_region,
     FIELD(shape)},
    {"blocks", "SHAPE", "copy COUNTxSIZE scattered blocks, such as 4096x16K", option_blocks,
     FIELD(shape)},
    {"host-memory", "KIND", "pageable (default) or pinned, where an end is the host",
     option_host_memory, FIELD(pinned_host)},
    {"seconds", "TIME", "time to spend on each pair and size", option_seconds, FIELD(seconds)},
    {"pattern", "LIST", "transfers at once: bidir, ring, all-to-all, host or all", option_patterns,
     FIELD(patterns)},
    {"save", "FILE", "write this machine and its rates, for `gpuferry topo FILE`", option_text,
     FIELD(save)},
    {"html", "FILE", "also write the results as one page", option_text, FIELD(html)},
};

/* The planner's figure holds for its own chunk size and a contiguous copy only. */
static ferry_status predict(const bench_job *job, const course *on, result *row)
{
    ferry_explanation taken = {.size = sizeof taken};
    ferry_copy_options like = {.size = sizeof like};
    if (row->report.compressed) {
        like.type = job->type;
        like.compression = FERRY_COMPRESS_ON;
    }
    TRY(from_library(ferry_explain(on->dst, on->src, on->size, &like, row->report.route, &taken)));
    row->predicted_seconds = job->settings->chunk || row->shape ? 0 : taken.seconds;
    row->warmup_seconds = job->warmup_seconds;
    return FERRY_OK;
}

static ferry_status warm_up(bench_job *job, station_pair pair)
{
    int64_t start = clock_ns();
    TRY(from_library(ferry_warmup(pair.to->device, pair.from->device)));
    job->warmup_seconds = (double)(clock_ns() - start) / (double)NS_PER_S;
    return FERRY_OK;
}

static ferry_status measure(bench_job *job, station_pair pair, size_t size, layout form)
{
    const shape_spec *what = &job->settings->shape;
    compression_choice compression = job->settings->compression;
    bool is_typed = job->type != FERRY_TYPE_BYTES;
    bool allows_codec = compression.mode != FERRY_COMPRESS_OFF;
    contiguous_spec spec = {
        .copy = bench_job_copy_options(job, pair),
        .every_route = job->settings->route.all,
        .naive_only = form == LAYOUT_MATRIX,
        .against_uncompressed = allows_codec && (is_typed || compression.given),
        .seconds = job->seconds,
    };
    course on = {
        .from = pair.from,
        .to = pair.to,
        .size = size,
        .payload = job->payload,
        .pinned_host = job->settings->pinned_host,
    };
    size_t first_new = job->results.count;
    ferry_status status = course_open(&on);
    if (status == FERRY_OK) /* pinned memory has proofs of its own */
        status = from_library(
            ferry_prove(on.dst, on.src, is_typed && allows_codec ? FERRY_PROVE_COMPRESSION : 0));
    if (status == FERRY_OK)
        status = what->kind == SHAPE_FLAT ? contiguous_measure(&on, &spec, &job->results)
                                          : shaped_measure(&on, what, &spec, &job->results);
    for (size_t row = first_new; status == FERRY_OK && row < job->results.count; row++)
        status = predict(job, &on, &job->results.rows[row]);
    course_close(&on);
    return status;
}

static bool has_cargo(const bench_job *job)
{
    return job->settings->shape.kind != SHAPE_FLAT || job->type != FERRY_TYPE_BYTES;
}

static ferry_status measure_pair(bench_job *job, size_t index, layout form)
{
    station_pair pair = job->pairs[index];
    size_t first_of_pair = job->results.count;
    for (size_t i = 0; i < job->sizes.count; i++) {
        char label[96];
        snprintf(label, sizeof label, "%s -> %s, %s", pair.from->info.name, pair.to->info.name,
                 text_of_size(job->sizes.values[i]).text);
        progress_show(index * job->sizes.count + i, job->pair_count * job->sizes.count, label);
        size_t first_new = job->results.count;
        ferry_status status = i == 0 ? warm_up(job, pair) : FERRY_OK;
        if (status == FERRY_OK)
            status = measure(job, pair, job->sizes.values[i], form);
        progress_clear();
        if (status != FERRY_OK)
            return fail(status, "%s: %s", label, error_text());
        for (size_t row = first_new; form == LAYOUT_LINES && row < job->results.count; row++)
            (has_cargo(job) ? report_cargo_line : report_line)(job, &job->results.rows[row],
                                                               row == first_of_pair);
    }
    return FERRY_OK;
}

/* Among all pairs, one that fails does not cost the others' results. */
static ferry_status measure_all(bench_job *job, layout form, invocation *call)
{
    ferry_status status = FERRY_OK;
    for (size_t i = 0; i < job->pair_count; i++) {
        status = measure_pair(job, i, form);
        if (job->settings->from)
            return status;
        if (status != FERRY_OK && status != FERRY_UNSUPPORTED) {
            terminal_complain(error_text());
            call->exit_code = EXIT_FAULT;
        }
    }
    return job->results.count || call->exit_code ? FERRY_OK : status;
}

static ferry_status measure_and_report(bench_job *job, invocation *call)
{
    layout form = job->settings->from || job->settings->route.all || has_cargo(job) ? LAYOUT_LINES
                                                                                    : LAYOUT_MATRIX;
    if (call->json)
        form = LAYOUT_JSON;
    else
        report_devices(job);
    ferry_status status = measure_all(job, form, call);
    if (report_faults(&job->results))
        call->exit_code = EXIT_FAULT;
    TRY(status);
    if (form == LAYOUT_JSON)
        return report_json(job);
    if (form == LAYOUT_MATRIX)
        report_matrices(job);
    report_closing(job);
    return FERRY_OK;
}

static ferry_status load_and_report(bench_job *job, invocation *call)
{
    if (!call->json)
        report_devices(job);
    ferry_status status = loads_measure(job);
    if (report_load_faults(&job->loads))
        call->exit_code = EXIT_FAULT;
    TRY(status);
    if (call->json)
        return report_json(job);
    report_loads(job);
    return FERRY_OK;
}

static ferry_status run_job(ferry_context *context, invocation *call)
{
    bench_job job;
    ferry_status status = bench_job_open(&job, context, call->settings);
    if (status == FERRY_OK)
        status =
            job.settings->patterns ? load_and_report(&job, call) : measure_and_report(&job, call);
    if (status == FERRY_OK)
        status = bench_export(&job);
    bench_job_close(&job);
    return status;
}

static ferry_status run(invocation *call)
{
    const bench_settings *settings = call->settings;
    if (!settings->from != !settings->to)
        return fail(FERRY_INVALID, "--from and --to go together: give both, or neither for every "
                                   "pair");
    if (settings->patterns && settings->route.all)
        return fail(FERRY_INVALID, "--pattern takes one route at a time, not --route all");
    bool is_shaped = settings->shape.kind != SHAPE_FLAT;
    if (is_shaped && settings->sizes.count)
        return fail(FERRY_INVALID,
                    "a face, a region or a list has its own size: leave out --sizes");
    if (is_shaped && settings->patterns)
        return fail(FERRY_INVALID, "--pattern takes contiguous copies only");
    if (is_same_file(settings->save, settings->html))
        return fail(FERRY_INVALID, "--save and --html name the same file");
    TRY(output_check_spares(settings->save, settings->input));
    TRY(output_check_spares(settings->html, settings->input));
    return with_context(call, run_job);
}

const command bench_command = {
    .name = "bench",
    .summary = "Measure copies between devices against hand-written baselines",
    .options = options,
    .option_count = COUNT_OF(options),
    .settings_size = sizeof(bench_settings),
    .run = run,
};
