/* One numbering for the GPUs of processes that may each see different ones. */
#ifndef FERRY_TOOL_CMD_TRACE_GPUS_H
#define FERRY_TOOL_CMD_TRACE_GPUS_H

#include <stdio.h>

#include "preload/cupti/record.h"

/* "PCI UUID MODEL", so that the text both identifies a GPU and sorts it by bus. */
typedef char gpu_text[160];

typedef struct gpu_list {
    gpu_text gpus[RECORD_MAX_GPUS];
    size_t count;
    bool conflicting; /* two processes number them differently */
} gpu_list;

/* `fact` is what follows "gpu" in a process's facts: its own number for it, and the text. */
void gpus_add(gpu_list *list, const char *fact);

/*
 * Call it after the last gpus_add(). The program's own GPU numbers are kept unless two processes
 * disagree; then GPUs are numbered by PCI address.
 */
void gpus_settle(gpu_list *list, FILE *trace);

/* Records which of the trace's GPU numbers a process's own number stands for. */
void gpus_translate(const gpu_list *list, const char *fact, int16_t numbers[RECORD_MAX_GPUS]);

#endif
