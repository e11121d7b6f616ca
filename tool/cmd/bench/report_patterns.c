/* The results of --pattern. */
#include "base/text.h"
#include "tool/cmd/bench/report.h"
#include "tool/report/terminal.h"

static double gbps_of(size_t bytes, double seconds)
{
    return (double)bytes / seconds / 1e9;
}

static void print_pattern(const pattern_result *row)
{
    const pattern_group *group = &row->group;
    printf("\n%s, %s each: %s\n", pattern_name(row->kind), text_of_size(group->size).text,
           pattern_description(row->kind));
    printf("%-22s %-16s %11s %12s %6s\n", "", "route", "alone GB/s", "loaded GB/s", "kept");
    for (const pattern_flow *each = group->flows; each < group->flows + group->count; each++)
        printf(
            "%-9s -> %-9s %-16s %11.2f %12.2f %5.0f%%%s\n", each->from->info.name,
            each->to->info.name, ferry_route_name(each->route),
            gbps_of(group->size, each->alone_seconds), gbps_of(group->size, each->loaded_seconds),
            100 * each->alone_seconds / each->loaded_seconds, each->wrong ? "  WRONG BYTES" : "");
    printf("%-51s %12.2f\n", "together", gbps_of(group->size * group->count, group->seconds));
}

void report_patterns(const bench_run *bench)
{
    for (size_t i = 0; i < bench->patterns.count; i++)
        print_pattern(&bench->patterns.rows[i]);
    if (bench_run_self_note(bench))
        printf("\n%s\n", bench_run_self_note(bench));
}

static json_t *pattern_json(const pattern_result *row)
{
    const pattern_group *group = &row->group;
    json_t *transfers = json_array();
    for (const pattern_flow *each = group->flows; each < group->flows + group->count; each++)
        json_push(&transfers,
                  json_pack("{ss ss ss sf sf sb}", "src", each->from->info.name, "dst",
                            each->to->info.name, "route", ferry_route_name(each->route),
                            "alone_gbps", gbps_of(group->size, each->alone_seconds), "gbps",
                            gbps_of(group->size, each->loaded_seconds), "verified", !each->wrong));
    return json_pack("{ss ss sI sf sf sI so}", "pattern", pattern_name(row->kind), "load",
                     pattern_description(row->kind), "bytes", (json_int_t)group->size, "gbps",
                     gbps_of(group->size * group->count, group->seconds), "us",
                     group->seconds * 1e6, "rounds", (json_int_t)group->rounds, "transfers",
                     transfers);
}

json_t *report_patterns_json(const pattern_list *patterns)
{
    json_t *array = json_array();
    for (size_t i = 0; i < patterns->count; i++)
        json_push(&array, pattern_json(&patterns->rows[i]));
    return array;
}

bool report_pattern_faults(const pattern_list *patterns)
{
    bool found = false;
    for (const pattern_result *row = patterns->rows; row < patterns->rows + patterns->count;
         row++) {
        for (size_t i = 0; i < row->group.count; i++) {
            const pattern_flow *each = &row->group.flows[i];
            if (!each->wrong)
                continue;
            char sentence[256];
            snprintf(sentence, sizeof sentence, "%s -> %s, %s: route %s delivered wrong bytes",
                     each->from->info.name, each->to->info.name, pattern_name(row->kind),
                     ferry_route_name(each->route));
            terminal_complain(sentence);
            found = true;
        }
    }
    return found;
}
