/* gpuferry profile */
#include <string.h>

#include "base/output.h"
#include "cli/options.h"
#include "cli/profile_report.h"
#include "profile/readers.h"

typedef struct profile_settings {
    const char *html;
    const char *machine;
} profile_settings;

static const option_spec options[] = {
    {"html", "FILE", "Write the report as a page", option_text, offsetof(profile_settings, html)},
    {"machine", "FILE", "The machine's topology, in any format that topo reads", option_text,
     offsetof(profile_settings, machine)},
};

static ferry_status check_usage(const invocation *call)
{
    const profile_settings *set = call->settings;
    if (call->operand_count == 0)
        return fail(FERRY_INVALID, "profile needs a file: a profiler's output, or an NCCL log");
    if (set->html && strcmp(set->html, "-") == 0 && call->json)
        return fail(FERRY_INVALID, "--json needs stdout for itself");
    for (size_t i = 0; i < call->operand_count; i++)
        TRY(output_check_spares(set->html, call->operands[i]));
    return output_check_spares(set->html, set->machine);
}

static ferry_status run(invocation *call)
{
    const profile_settings *set = call->settings;
    TRY(check_usage(call));
    profile *p;
    TRY(profile_load((const char *const *)call->operands, call->operand_count, &p));
    bool page_on_stdout = set->html && strcmp(set->html, "-") == 0;
    ferry_status status =
        profile_report(p, &(report_request){.stream = page_on_stdout ? NULL : stdout,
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
