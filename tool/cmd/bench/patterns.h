/* `bench --pattern`: which transfers run together, and what came of it. */
#ifndef FERRY_TOOL_CMD_BENCH_PATTERNS_H
#define FERRY_TOOL_CMD_BENCH_PATTERNS_H

#include "tool/bench/pattern.h"
#include "tool/cmd/command.h"

typedef enum pattern_kind {
    PATTERN_BIDIR,
    PATTERN_RING,
    PATTERN_ALL_TO_ALL,
    PATTERN_TO_HOST,
    PATTERN_FROM_HOST,
    PATTERN_HOST_BOTH_WAYS,
    PATTERN_COUNT
} pattern_kind;

typedef struct pattern_result {
    pattern_kind kind;
    pattern_group group;
} pattern_result;

/* Starts zeroed. */
typedef struct pattern_list {
    pattern_result *rows;
    size_t count, capacity;
    size_t member_count; /* the devices that took part */
    bool one_card;
} pattern_list;

/* Reads "bidir,host" or "all" into a uint32_t, with a bit for each pattern_kind. */
option_reader option_patterns;

/* The name that --pattern takes, and what runs, in words. */
const char *pattern_name(pattern_kind kind);
const char *pattern_description(pattern_kind kind);

struct bench_run;

/* Measures each requested pattern at each size. */
ferry_status patterns_measure(struct bench_run *bench);
void patterns_free(pattern_list *patterns);

#endif
