#include "tool/bench/contiguous.h"

#include "base/util.h"
#include "tool/bench/baselines.h"
#include "tool/bench/library.h"

enum { MAX_ROUTES = 16 };

/* The state of one of the library's variants. */
typedef struct attempt {
    bench_buffers *buffers;
    ferry_copy_options options;
    ferry_report report;
} attempt;

static ferry_status run_library(const variant *entry, size_t shift)
{
    const attempt *self = entry->state;
    const bench_buffers *on = self->buffers;
    return from_library(ferry_copy(on->dst, 0, on->src, shift, on->size, &self->options));
}

/* A first copy shows whether the pair has the route. */
static ferry_status add_attempt(attempt *self, bench_buffers *on, ferry_copy_options options,
                                timer *comparison)
{
    *self = (attempt){.buffers = on, .options = options, .report.size = sizeof self->report};
    self->options.size = sizeof self->options;
    self->options.report = &self->report;
    variant entry = flat_variant("gpuferry", run_library, self);
    TRY(run_library(&entry, 0));
    return timer_add(comparison, &entry);
}

/* Variant i of the timer is attempts[i]. */
static ferry_status add_attempts(attempt *attempts, bench_buffers *on, const contiguous_spec *spec,
                                 timer *comparison, uint32_t *broken_routes)
{
    TRY(add_attempt(attempts, on, spec->copy, comparison));
    if (!spec->every_route)
        return FERRY_OK;
    for (int route = FERRY_ROUTE_LOCAL; route < MAX_ROUTES && ferry_route_name(route); route++) {
        ferry_copy_options forced = {.route = route, .chunk_size = spec->copy.chunk_size};
        ferry_status status = add_attempt(&attempts[comparison->count], on, forced, comparison);
        if (status == FERRY_BROKEN_ROUTE)
            *broken_routes |= FERRY_ROUTE_BIT(route);
        else if (status != FERRY_UNSUPPORTED)
            TRY(status);
    }
    return FERRY_OK;
}

static void collect_baselines(const timer *comparison, result *row)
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
        const timing *found = timer_best(comparison, kinds[i].name);
        if (!found)
            continue;
        row->baselines[row->baseline_count++] = *found;
        if (kinds[i].hand_tuned && !found->wrong && (!best || found->seconds < best->seconds))
            best = found;
    }
    if (best)
        result_add_fastest(row, BASELINE_BEST, best);
}

static ferry_status measure_against(baselines *others, const contiguous_spec *spec,
                                    result_list *results)
{
    bench_buffers *on = others->buffers;
    attempt attempts[MAX_ROUTES + 1];
    timer comparison = {0};
    result row = {.src = &on->from->info, .dst = &on->to->info, .bytes = on->size};
    TRY(add_attempts(attempts, on, spec, &comparison, &row.broken_routes));
    size_t routes = comparison.count;
    if (spec->against_uncompressed) {
        ferry_copy_options plain = spec->copy;
        plain.compression = FERRY_COMPRESS_OFF;
        TRY(add_attempt(&attempts[routes], on, plain, &comparison));
        comparison.variants[routes].timing.name = BASELINE_UNCOMPRESSED;
    }
    TRY(spec->naive_only ? baselines_add_naive(others, &comparison)
                         : baselines_add_all(others, spec->seconds * SWEEP_SHARE, &comparison));
    TRY(result_run_comparison(&row, &comparison, on->from->context, spec->seconds));
    collect_baselines(&comparison, &row);
    for (size_t i = 0; i < routes; i++) {
        row.requested = attempts[i].options.route;
        row.report = attempts[i].report;
        row.ours = comparison.variants[i].timing;
        TRY(result_list_add(results, &row));
        row.broken_routes = 0;
    }
    return FERRY_OK;
}

ferry_status contiguous_measure(bench_buffers *on, const contiguous_spec *spec,
                                result_list *results)
{
    baselines others = {.buffers = on};
    ferry_status status = measure_against(&others, spec, results);
    baselines_close(&others);
    return status;
}
