/* Getting NCCL's transport lines without touching the program's output or the user's settings. */
#ifndef FERRY_TOOL_CMD_TRACE_NCCL_LOG_H
#define FERRY_TOOL_CMD_TRACE_NCCL_LOG_H

#include <limits.h>
#include <stdio.h>
#include <time.h>

typedef struct nccl_log {
    char pattern[PATH_MAX]; /* for glob(); empty if NCCL writes to no file */
    struct timespec since;
} nccl_log;

/* Sends the log into `spool` through the environment, unless the user has said how to log. */
void nccl_log_arrange(const char *spool, nccl_log *log);

/* Writes the trace's `nccl` lines, and gives their number. */
size_t nccl_log_copy(const nccl_log *log, FILE *trace);

#endif
