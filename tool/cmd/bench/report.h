/* A bench's results, for people and as JSON. */
#ifndef FERRY_TOOL_CMD_BENCH_REPORT_H
#define FERRY_TOOL_CMD_BENCH_REPORT_H

#include "tool/cmd/bench/job.h"
#include "tool/report/json.h"

/* The text report: the devices; lines as results arrive, or matrices at the end; a closing. */
void report_devices(const bench_job *job);
void report_line(const bench_job *job, const result *row, bool starts_pair);
void report_cargo_line(const bench_job *job, const result *row, bool starts_pair);
void report_matrices(const bench_job *job);
void report_closing(const bench_job *job);
void report_loads(const bench_job *job);

ferry_status report_json(const bench_job *job);
json_t *report_loads_json(const load_list *loads);

/* Names each wrong copy and broken route on stderr. Returns whether there was one. */
bool report_faults(const result_list *results);
bool report_load_faults(const load_list *loads);

#endif
