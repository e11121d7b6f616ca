/* `bench --pattern`: which transfers run together, and what came of it. */
#ifndef FERRY_TOOL_CMD_BENCH_LOAD_H
#define FERRY_TOOL_CMD_BENCH_LOAD_H

#include "tool/bench/pattern.h"
#include "tool/cmd/command.h"

typedef enum load_kind {
    KIND_BIDIR,
    KIND_RING,
    KIND_ALL_TO_ALL,
    KIND_TO_HOST,
    KIND_FROM_HOST,
    KIND_HOST_BOTH_WAYS,
    KIND_COUNT
} load_kind;

typedef struct load {
    load_kind kind;
    pattern_group group;
} load;

/* Starts zeroed. */
typedef struct load_list {
    load *rows;
    size_t count;
    size_t member_count; /* the devices that took part */
    bool one_card;
} load_list;

/* Reads "bidir,host" or "all" into a uint32_t, with a bit for each load_kind. */
option_reader option_patterns;

/* The name that --pattern takes, and what runs, in words. */
const char *load_pattern_name(load_kind kind);
const char *load_description(load_kind kind);

struct bench_job;

/* Measures the job's patterns at each of its sizes. */
ferry_status loads_measure(struct bench_job *job);
void loads_free(load_list *loads);

#endif
