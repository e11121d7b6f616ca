/*
 * Every timed event of a profile, whichever format it came from, for the replay and the timeline.
 * It lies in a temporary file. The feeding calls accept a NULL log, and then do nothing.
 */
#ifndef FERRY_TOOL_PROFILE_EVENT_LOG_H
#define FERRY_TOOL_PROFILE_EVENT_LOG_H

#include "tool/profile/kernel_names.h"
#include "tool/profile/profile.h"
#include "tool/profile/sorter.h"

enum { MAX_LOGGED_PROCESSES = 1024 };

typedef struct logged_process {
    size_t input; /* only the processes of one input share a clock */
    int64_t id;
    char title[64];
    int64_t first, last; /* its GPU work; `first` is after `last` if it has none */
    bool knows_order;    /* its events have call numbers, and its waits are logged */
} logged_process;

/* A record's `process` indexes `processes`, and its `name` is a number in `names`. */
struct event_log {
    sorter *records;
    name_table names;
    logged_process processes[MAX_LOGGED_PROCESSES];
    size_t process_count;
    size_t input;
    size_t gpu_count;    /* one more than the highest GPU's number */
    uint64_t work_count; /* kernels, copies and memsets */
    uint64_t left_out;
    bool has_nccl;
};

ferry_status event_log_create(event_log **out);
void event_log_free(event_log *log);

void event_log_next_input(event_log *log);
void event_log_title_process(event_log *log, int64_t id, const char *title);
void event_log_add_copy(event_log *log, const copy_event *copy);
void event_log_add_kernel(event_log *log, const gpu_span *span, const char *name);
void event_log_add_memset(event_log *log, const gpu_span *span, uint64_t bytes);
void event_log_add_wait(event_log *log, const gpu_span *span, record_type type,
                        stream_mark awaited);

/* The time of the first GPU work of the input that `process` is from. */
int64_t event_log_origin(const event_log *log, size_t process);

activity copy_activity(const trace_record *copy);

#endif
