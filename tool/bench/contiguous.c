#include "tool/bench/contiguous.h"

#include "base/util.h"
#include "tool/bench/baselines.h"
#include "tool/bench/library.h"

enum { MAX_ROUTES = 16 };

/* The state of one of the library's contenders. */
typedef struct attempt {
    course *course;
    ferry_copy_options options;
    ferry_report report;
} attempt;

static ferry_status run_library(const contender *entry, size_t shift)
{
    const attempt *self = entry->state;
    const course *on = self->course;
    return from_library(ferry_copy(on->dst, 0, on->src, shift, on->size, &self->options));
}

/* A first copy shows whether the pair has the route. */
static ferry_status add_attempt(attempt *self, course *on, ferry_copy_options options, race *final)
{
    *self = (attempt){.course = on, .options = options, .report.size = sizeof self->report};
    self->options.size = sizeof self->options;
    self->options.report = &self->report;
    contender entry = course_contender("gpuferry", run_library, self);
    TRY(run_library(&entry, 0));
    return race_add(final, &entry);
}

/* Contender i of the race is attempts[i]. */
static ferry_status add_attempts(attempt *attempts, course *on, const contiguous_spec *spec,
                                 race *final, uint32_t *broken_routes)
{
    TRY(add_attempt(attempts, on, spec->copy, final));
    if (!spec->every_route)
        return FERRY_OK;
    for (int route = FERRY_ROUTE_LOCAL; route < MAX_ROUTES && ferry_route_name(route); route++) {
        ferry_copy_options forced = {.route = route, .chunk_size = spec->copy.chunk_size};
        ferry_status status = add_attempt(&attempts[final->count], on, forced, final);
        if (status == FERRY_BROKEN_ROUTE)
            *broken_routes |= FERRY_ROUTE_BIT(route);
        else if (status != FERRY_UNSUPPORTED)
            TRY(status);
    }
    return FERRY_OK;
}

static void collect_baselines(const race *final, result *row)
{
    static const struct {
        const char *name;
        bool hand_tuned;
    } kinds[] = {
        {BASELINE_D2H, false},    {BASELINE_H2D, false},          {BASELINE_MALLOC, false},
        {BASELINE_PINNED, true},  {BASELINE_PIPELINE, true},      {BASELINE_ZERO_COPY, true},
        {BASELINE_DRIVER, false}, {BASELINE_UNCOMPRESSED, false},
    };
    const timing *best = NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const timing *found = race_best(final, kinds[i].name);
        if (!found)
            continue;
        row->baselines[row->baseline_count++] = *found;
        if (kinds[i].hand_tuned && !found->wrong && (!best || found->seconds < best->seconds))
            best = found;
    }
    if (best)
        result_add_winner(row, BASELINE_BEST, best);
}

static ferry_status measure_against(baselines *rivals, const contiguous_spec *spec,
                                    result_list *results)
{
    course *on = rivals->course;
    attempt attempts[MAX_ROUTES + 1];
    race final = {0};
    result row = {.src = &on->from->info, .dst = &on->to->info, .bytes = on->size};
    TRY(add_attempts(attempts, on, spec, &final, &row.broken_routes));
    size_t routes = final.count;
    if (spec->against_uncompressed) {
        ferry_copy_options plain = spec->copy;
        plain.compression = FERRY_COMPRESS_OFF;
        TRY(add_attempt(&attempts[routes], on, plain, &final));
        final.contenders[routes].timing.name = BASELINE_UNCOMPRESSED;
    }
    TRY(spec->naive_only ? baselines_add_naive(rivals, &final)
                         : baselines_add_all(rivals, spec->seconds * SWEEP_SHARE, &final));
    TRY(result_run_final(&row, &final, on->from->context, spec->seconds));
    collect_baselines(&final, &row);
    for (size_t i = 0; i < routes; i++) {
        row.requested = attempts[i].options.route;
        row.report = attempts[i].report;
        row.ours = final.contenders[i].timing;
        TRY(result_list_add(results, &row));
        row.broken_routes = 0;
    }
    return FERRY_OK;
}

ferry_status contiguous_measure(course *on, const contiguous_spec *spec, result_list *results)
{
    baselines rivals = {.course = on};
    ferry_status status = measure_against(&rivals, spec, results);
    baselines_close(&rivals);
    return status;
}
