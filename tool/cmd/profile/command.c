/* gpuferry profile */
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "tool/cmd/options.h"
#include "tool/cmd/replay_options.h"
#include "tool/common/output.h"
#include "tool/report/profile_report.h"

typedef struct profile_settings {
    const char *html;
    const char *machine;
    replay_settings replay;
} profile_settings;

static const option_spec options[] = {
    {"html", "FILE", "Write the report as a page", option_text, offsetof(profile_settings, html)},
    {"machine", "FILE", "The machine's topology, in any format that topo reads", option_text,
     offsetof(profile_settings, machine)},
    REPLAY_OPTIONS(offsetof(profile_settings, replay)),
};

static bool is_stdout(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

static ferry_status check_output(const invocation *call, const char *output)
{
    const profile_settings *set = call->settings;
    for (size_t i = 0; i < call->operand_count; i++)
        TRY(output_check_distinct(output, call->operands[i]));
    for (size_t i = 0; i < set->replay.targets.count; i++)
        TRY(output_check_distinct(output, set->replay.targets.names[i]));
    return output_check_distinct(output, set->machine);
}

static ferry_status check_usage(const invocation *call)
{
    const profile_settings *set = call->settings;
    if (call->operand_count == 0)
        return fail(FERRY_INVALID, "profile needs a file: a profiler's output, or an NCCL log");
    const char *timeline = set->replay.timeline;
    if ((is_stdout(set->html) || is_stdout(timeline)) && call->json)
        return fail(FERRY_INVALID, "--json needs stdout for itself");
    if (is_same_file(set->html, timeline))
        return fail(FERRY_INVALID, "--html and --timeline name the same file");
    TRY(check_output(call, set->html));
    TRY(check_output(call, timeline));
    return replay_check(&set->replay);
}

static ferry_status run(invocation *call)
{
    const profile_settings *set = call->settings;
    TRY(check_usage(call));
    profile *p;
    TRY(replay_load(&set->replay, (const char *const *)call->operands, call->operand_count, &p));
    bool stdout_is_taken = is_stdout(set->html) || is_stdout(set->replay.timeline);
    ferry_status status =
        profile_report(p, &(report_request){.stream = stdout_is_taken ? NULL : stdout,
                                            .json = call->json,
                                            .html = set->html,
                                            .machine_file = set->machine});
    profile_free(p);
    return status;
}

const command profile_command = {
    .name = "profile",
    .summary = "Tell from a profile or an NCCL log whether P2P ran, and whether a link would help",
    .operands = "FILE...",
    .options = options,
    .option_count = COUNT_OF(options),
    .settings_size = sizeof(profile_settings),
    .run = run,
};
