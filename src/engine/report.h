/* A transfer's ferry_report, and its line in the log. */
#ifndef FERRY_ENGINE_REPORT_H
#define FERRY_ENGINE_REPORT_H

#include "engine/context.h"
#include "engine/transfer.h"

ferry_report report_at_start(const transfer *t);
/* Completes the report, and adds the copy to the summary or its failure to the log. */
void report_at_end(ferry_context *context, const transfer *t, int64_t started_at,
                   ferry_report *report);

#endif
