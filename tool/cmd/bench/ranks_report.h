/* The results of `gpuferry bench` between ranks: printed as they come, or kept for the JSON. */
#ifndef FERRY_TOOL_CMD_BENCH_RANKS_REPORT_H
#define FERRY_TOOL_CMD_BENCH_RANKS_REPORT_H

#include "tool/bench/ranks/ping_pong.h"
#include "tool/report/json.h"

typedef struct ranks_report {
    const rank_group *ranks;
    bool prints; /* on rank 0 */
    bool json;
    bool found_fault, noted_host_driven;
    json_t *notes, *results, *collectives;
    double barrier_seconds;
    char heading[128]; /* of the table being printed */
} ranks_report;

/* "bytes", "bf16", "int64" and so on; NULL for a number that names no type. */
const char *element_name(ferry_type type);

void ranks_report_open(ranks_report *self, const rank_group *ranks, bool json);
void ranks_report_note(ranks_report *self, const char *sentence);
void ranks_report_message(ranks_report *self, const ping_pong_spec *spec,
                          const ping_pong_result *found);
void ranks_report_collective(ranks_report *self, const collective_spec *spec,
                             const collective_result *found);

/* Prints the end if `status` is FERRY_OK, and frees the rest. */
ferry_status ranks_report_close(ranks_report *self, ferry_status status);

#endif
