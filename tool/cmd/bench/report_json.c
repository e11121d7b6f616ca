#include "tool/bench/tensor/tensor.h"
#include "tool/cmd/bench/report.h"
#include "tool/report/device_text.h"

static void put_baselines(json_t **object, const result *row)
{
    json_t *rates = json_object();
    json_t *times = json_object();
    json_t *cores = json_object();
    json_t *variants = json_object();
    json_t *wrong = json_array();
    for (size_t i = 0; i < row->baseline_count; i++) {
        const timing *baseline = &row->baselines[i];
        if (baseline->wrong) {
            json_push(&wrong, json_string(baseline->name));
            continue;
        }
        json_put(&rates, baseline->name, json_real(result_gbps(row, baseline)));
        json_put(&times, baseline->name, json_real(timing_us(baseline)));
        json_put(&cores, baseline->name, json_real(baseline->cores));
        if (baseline->label[0])
            json_put(&variants, baseline->name, json_string(baseline->label));
    }
    json_put(object, "baselines", rates);
    json_put(object, "baselines_us", times);
    json_put(object, "baselines_cpu_cores", cores);
    json_put(object, "baselines_variant", variants);
    json_put(object, "baselines_wrong", wrong);
}

static void put_count(json_t **object, const char *key, uint64_t count)
{
    json_put(object, key, json_integer((json_int_t)count));
}

static json_t *result_json(const result *row)
{
    json_t *object = json_object();
    json_put(&object, "src", json_string(row->src->name));
    json_put(&object, "dst", json_string(row->dst->name));
    put_count(&object, "bytes", row->bytes);
    put_count(&object, "wire_bytes", row->report.wire_bytes);
    json_put(&object, "wire_ratio", json_real(result_wire_ratio(row)));
    json_put(&object, "compressed", json_boolean(row->report.compressed));
    json_put(&object, "shape", json_string(row->layout ? row->layout : "contiguous"));
    json_put(&object, "prepared", json_boolean(row->prepared));
    json_put(&object, "route", json_string(ferry_route_name(row->report.route)));
    json_put(&object, "requested_route", json_string(ferry_route_name(row->requested)));
    json_put(&object, "gbps", json_real(result_gbps(row, &row->ours)));
    json_put(&object, "us", json_real(timing_us(&row->ours)));
    json_put(&object, "predicted_us",
             row->predicted_seconds > 0 ? json_real(row->predicted_seconds * 1e6) : json_null());
    json_put(&object, "warmup_seconds", json_real(row->warmup_seconds));
    json_put(&object, "verified", json_boolean(!row->ours.wrong));
    put_count(&object, "rounds", row->ours.rounds);
    put_count(&object, "chunk_bytes", row->report.chunk_size);
    json_put(&object, "cpu_cores", json_real(row->ours.cores));
    put_count(&object, "peak_pinned_bytes", row->peak_pinned_bytes);
    put_count(&object, "driver_allocations", row->driver_allocations);
    put_baselines(&object, row);
    return object;
}

ferry_status report_json(const bench_run *bench)
{
    json_t *devices = json_array();
    json_t *notes = json_array();
    json_t *results = json_array();
    for (size_t i = 0; i < bench->device_count; i++)
        json_push(&devices, device_json(&bench->devices[i].info));
    if (bench_run_self_note(bench))
        json_push(&notes, json_string(bench_run_self_note(bench)));
    for (size_t i = 0; i < bench->results.count; i++)
        json_push(&results, result_json(&bench->results.rows[i]));

    json_t *body = json_object();
    json_put(&body, "devices", devices);
    json_put(&body, "host_memory", json_string(bench_run_host_memory(bench)));
    json_put(&body, "dtype", json_string(tensor_type_name(bench->type)));
    json_put(&body, "notes", notes);
    json_put(&body, "results", results);
    json_put(&body, "patterns", report_patterns_json(&bench->patterns));
    return json_print(body);
}
