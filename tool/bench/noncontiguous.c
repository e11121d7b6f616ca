#include "tool/bench/noncontiguous.h"

#include <gpuferry/prepared.h>

#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/piecewise.h"

enum { MAX_ROUTES = 16, MAX_ATTEMPTS = 2 * MAX_ROUTES };

/* The state of one of the library's variants. */
typedef struct attempt {
    layout_buffers *buffers;
    ferry_copy_options options;
    ferry_report report;
    ferry_prepared *prepared; /* NULL for the one-shot call */
} attempt;

typedef struct flat_copy {
    bench_buffers *buffers;
    ferry_copy_options options;
} flat_copy;

/* Variant i of the timer is attempts[i]. */
typedef struct measurement {
    layout_buffers buffers;
    attempt attempts[MAX_ATTEMPTS];
    size_t attempt_count;
    bench_buffers flat_buffers;
    flat_copy flat;
    piecewise others;
    timer comparison;
} measurement;

static ferry_status run_one_shot(const variant *entry, size_t shift)
{
    const attempt *self = entry->state;
    const bench_layout *what = &self->buffers->layout;
    ferry_buffer *dst = self->buffers->flat->dst;
    ferry_buffer *src = self->buffers->src;
    (void)shift;
    return from_library(
        what->blocks ? ferry_copy_blocks(dst, src, what->blocks, what->spec.pieces, &self->options)
                     : ferry_copy_region(dst, src, &what->region, &self->options));
}

static ferry_status run_prepared(const variant *entry, size_t shift)
{
    const attempt *self = entry->state;
    (void)shift;
    TRY(from_library(ferry_prepared_start(self->prepared, NULL)));
    return from_library(ferry_prepared_wait(self->prepared, FERRY_WAIT_FOREVER));
}

static ferry_status run_flat(const variant *entry, size_t shift)
{
    const flat_copy *self = entry->state;
    const bench_buffers *on = self->buffers;
    return from_library(ferry_copy(on->dst, 0, on->src, shift, on->size, &self->options));
}

static ferry_status prepare(attempt *self)
{
    const bench_layout *what = &self->buffers->layout;
    const bench_buffers *on = self->buffers->flat;
    ferry_buffer *src = self->buffers->src;
    TRY(from_library(ferry_prepared_create(on->from->context, &self->prepared)));
    if (what->blocks)
        TRY(from_library(ferry_prepared_add_blocks(self->prepared, on->dst, src, what->blocks,
                                                   what->spec.pieces, &self->options)));
    else
        TRY(from_library(ferry_prepared_add_region(self->prepared, on->dst, src, &what->region,
                                                   &self->options)));
    return from_library(ferry_prepared_commit(self->prepared));
}

/* A first copy shows whether the pair has the route. */
static ferry_status add_route(measurement *self, ferry_copy_options options)
{
    attempt *once = &self->attempts[self->attempt_count];
    attempt *repeated = once + 1;
    options.size = sizeof options;
    *once = *repeated = (attempt){&self->buffers, options, .report.size = sizeof once->report};
    once->options.report = &once->report;
    variant entry = layout_variant("gpuferry", run_one_shot, once);
    TRY(run_one_shot(&entry, 0));
    TRY(timer_add(&self->comparison, &entry));

    self->attempt_count += 2;
    TRY(prepare(repeated));
    entry = layout_variant("gpuferry", run_prepared, repeated);
    return timer_add(&self->comparison, &entry);
}

static ferry_status add_routes(measurement *self, const contiguous_spec *spec,
                               uint32_t *broken_routes)
{
    TRY(add_route(self, spec->copy));
    for (int route = FERRY_ROUTE_LOCAL;
         spec->every_route && route < MAX_ROUTES && ferry_route_name(route); route++) {
        size_t before = self->attempt_count;
        ferry_status status = add_route(
            self, (ferry_copy_options){.route = route, .chunk_size = spec->copy.chunk_size});
        bool refused_at_once = self->attempt_count == before;
        if (refused_at_once && status == FERRY_BROKEN_ROUTE)
            *broken_routes |= FERRY_ROUTE_BIT(route);
        else if (!refused_at_once || status != FERRY_UNSUPPORTED)
            TRY(status);
    }
    return FERRY_OK;
}

/*
 * Adds a contiguous copy of as many bytes, for reference. It ignores a chunk size that the user
 * chose.
 */
static ferry_status add_flat(measurement *self, ferry_copy_options options)
{
    const bench_buffers *on = self->buffers.flat;
    self->flat_buffers = (bench_buffers){.from = on->from,
                                         .to = on->to,
                                         .size = layout_spec_bytes(&self->buffers.layout.spec),
                                         .payload = on->payload,
                                         .pinned_host = on->pinned_host};
    TRY(bench_buffers_open(&self->flat_buffers));
    options.chunk_size = 0;
    self->flat = (flat_copy){&self->flat_buffers, options};
    variant entry = flat_variant(BASELINE_CONTIGUOUS, run_flat, &self->flat);
    return timer_add(&self->comparison, &entry);
}

static ferry_status add_rows(measurement *self, result row, result_list *results)
{
    static const char *const names[] = {BASELINE_CONTIGUOUS, BASELINE_2D, BASELINE_2D_PIPELINED,
                                        BASELINE_CALL_EACH, BASELINE_BATCH};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const timing *found = timer_best(&self->comparison, names[i]);
        if (found)
            row.baselines[row.baseline_count++] = *found;
    }
    for (size_t i = 0; i < self->attempt_count; i++) {
        attempt *each = &self->attempts[i];
        if (each->prepared)
            TRY(from_library(ferry_prepared_report(each->prepared, 0, &each->report)));
        row.prepared = each->prepared != NULL;
        row.requested = each->options.route;
        row.report = each->report;
        row.ours = self->comparison.variants[i].timing;
        TRY(result_list_add(results, &row));
        row.broken_routes = 0;
    }
    return FERRY_OK;
}

static ferry_status hold(measurement *self, const layout_spec *what, const contiguous_spec *spec,
                         result_list *results)
{
    const bench_buffers *on = self->buffers.flat;
    result row = {.src = &on->from->info,
                  .dst = &on->to->info,
                  .bytes = layout_spec_bytes(what),
                  .layout = what->name};
    TRY(layout_buffers_open(&self->buffers, what));
    TRY(add_routes(self, spec, &row.broken_routes));
    TRY(add_flat(self, spec->copy));
    TRY(piecewise_add_all(&self->others, spec->seconds * SWEEP_SHARE, &self->comparison));
    TRY(result_run_comparison(&row, &self->comparison, on->from->context, spec->seconds));
    return add_rows(self, row, results);
}

ferry_status noncontiguous_measure(bench_buffers *on, const layout_spec *what,
                                   const contiguous_spec *spec, result_list *results)
{
    measurement self = {.buffers.flat = on, .others.buffers = &self.buffers};
    ferry_status status = hold(&self, what, spec, results);
    piecewise_close(&self.others);
    for (size_t i = 0; i < self.attempt_count; i++)
        ferry_prepared_release(self.attempts[i].prepared);
    bench_buffers_close(&self.flat_buffers);
    layout_buffers_close(&self.buffers);
    return status;
}
