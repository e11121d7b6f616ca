/* A bench's results, for people and as JSON. */
#ifndef FERRY_TOOL_CMD_BENCH_REPORT_H
#define FERRY_TOOL_CMD_BENCH_REPORT_H

#include "tool/cmd/bench/run.h"
#include "tool/report/json.h"

/* The text report: the devices; lines as results arrive, or matrices at the end; a closing. */
void report_devices(const bench_run *bench);
void report_line(const bench_run *bench, const result *row, bool starts_pair);
void report_detailed_line(const bench_run *bench, const result *row, bool starts_pair);
void report_matrices(const bench_run *bench);
void report_closing(const bench_run *bench);
void report_patterns(const bench_run *bench);

ferry_status report_json(const bench_run *bench);
json_t *report_patterns_json(const pattern_list *patterns);

/* Names each wrong copy and broken route on stderr. Returns whether there was one. */
bool report_faults(const result_list *results);
bool report_pattern_faults(const pattern_list *patterns);

#endif
