/* The what-if and timeline options, which `profile` and `trace` share. */
#ifndef FERRY_TOOL_CMD_REPLAY_OPTIONS_H
#define FERRY_TOOL_CMD_REPLAY_OPTIONS_H

#include <limits.h>

#include "tool/cmd/options.h"
#include "tool/profile/profile.h"

typedef struct target_list {
    char names[MAX_WHAT_IFS][PATH_MAX];
    size_t count;
} target_list;

typedef struct replay_settings {
    target_list targets;
    bool split;
    ferry_route route;
    const char *timeline;
} replay_settings;

option_reader replay_option_targets, replay_option_split, replay_option_route;

/* Entries for the table of a command whose settings hold a replay_settings at offset `at`. */
/* clang-format off */
#define REPLAY_OPTIONS(at) \
    {"what-if", "LIST", "predict the time on pcie3, pcie4, pcie5, nvlink or a machine file", \
     replay_option_targets, (at) + offsetof(replay_settings, targets)}, \
    {"split", NULL, "in a what-if, copies within one GPU go to another GPU", \
     replay_option_split, (at) + offsetof(replay_settings, split)}, \
    {"route", "ROUTE", "in a what-if, the route between GPUs, such as staged or peer", \
     replay_option_route, (at) + offsetof(replay_settings, route)}, \
    {"timeline", "FILE", "write a timeline that Perfetto opens", \
     option_text, (at) + offsetof(replay_settings, timeline)}
/* clang-format on */

ferry_status replay_check(const replay_settings *settings);

/* Reads the files into a new profile, answers the what-ifs and writes the timeline. */
ferry_status replay_load(const replay_settings *settings, const char *const *paths, size_t count,
                         profile **out);

#endif
