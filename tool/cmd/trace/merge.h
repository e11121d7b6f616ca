/* From the files that the traced processes left to one trace. */
#ifndef FERRY_TOOL_CMD_TRACE_MERGE_H
#define FERRY_TOOL_CMD_TRACE_MERGE_H

#include "tool/cmd/trace/nccl_log.h"
#include "tool/common/output.h"

typedef struct traced_run {
    char spool[PATH_MAX];
    nccl_log nccl;
    int ending; /* the command's wait status */
} traced_run;

/* Its content is a traced_run. */
output_writer merge_write_trace;

#endif
