/* From the files that the traced processes left to one trace. */
#ifndef FERRY_CLI_TRACE_MERGE_H
#define FERRY_CLI_TRACE_MERGE_H

#include "base/output.h"
#include "cli/trace/nccl_log.h"

typedef struct traced_run {
    char spool[PATH_MAX];
    nccl_log nccl;
    int ending; /* the command's wait status */
} traced_run;

/* Its content is a traced_run. */
output_writer merge_write_trace;

#endif
