#include "prepared/prepared.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "engine/progress.h"
#include "engine/report.h"
#include "engine/streams.h"
#include "layout/overlap.h"
#include "select/select.h"
#include "select/verify.h"

static void destroy_transfers(prepared_run *run)
{
    for (size_t i = 0; run->used && i < run->set->count; i++)
        transfer_destroy(&run->transfers[i]);
    run->used = false;
}

/* Undoes a commit, also one that failed half-way. */
static void unreserve_all(ferry_prepared *set)
{
    for (size_t i = 0; i < set->count && set->copies[i].reserved; i++) {
        transfer_unreserve(set->copies[i].reserved, set->committed && !set->failed);
        transfer_destroy(set->copies[i].reserved);
        free(set->copies[i].reserved);
        set->copies[i].reserved = NULL;
    }
    for (size_t i = 0; i < COUNT_OF(set->runs); i++) {
        destroy_transfers(&set->runs[i]);
        free(set->runs[i].transfers);
        set->runs[i].transfers = NULL;
    }
}

void prepared_drop(ferry_prepared *set)
{
    if (--set->refcount > 0)
        return;
    ferry_context *context = set->header.context;
    unreserve_all(set);
    for (size_t i = 0; i < set->count; i++)
        copy_desc_drop(&set->copies[i].desc);
    free(set->copies);
    free(set);
    context_drop(context);
}

static ferry_status check_apart(const ferry_prepared *set, const copy_desc *desc)
{
    for (size_t i = 0; i < set->count; i++) {
        const copy_desc *other = &set->copies[i].desc;
        if (copy_desc_writes_into(desc, other, SIDE_DST))
            return fail(FERRY_INVALID, "its destination and that of copy %zu overlap", i);
        if (copy_desc_writes_into(desc, other, SIDE_SRC))
            return fail(FERRY_INVALID, "its destination and the source of copy %zu overlap", i);
        if (copy_desc_writes_into(other, desc, SIDE_SRC))
            return fail(FERRY_INVALID, "its source and the destination of copy %zu overlap", i);
    }
    return FERRY_OK;
}

static ferry_status reserve_copy(ferry_context *context, prepared_copy *copy)
{
    TRY(choose_plan(context, &copy->desc, &copy->options, WAIT_FOR_PROOFS, &copy->chosen));
    copy->chosen.orders_streams = true; /* any start may name a stream */
    transfer *reserved = copy->reserved = malloc(sizeof *reserved);
    if (!reserved)
        return fail(FERRY_NO_MEMORY, "no memory to prepare it");
    transfer_init(reserved, context->engine, &copy->desc, &copy->chosen);
    verify_build_for_reserve(context, reserved);
    copy->report = report_at_start(reserved);
    return transfer_reserve(reserved);
}

static ferry_status reserve_all(ferry_prepared *set)
{
    ferry_context *context = set->header.context;
    TRY(progress_start(context->engine->background));
    for (size_t i = 0; i < COUNT_OF(set->runs); i++) {
        set->runs[i].set = set;
        set->runs[i].transfers = calloc(set->count + 1, sizeof(transfer));
        if (!set->runs[i].transfers)
            return fail(FERRY_NO_MEMORY, "no memory to prepare %zu copies", set->count);
    }
    for (size_t i = 0; i < set->count; i++) {
        ferry_status status = reserve_copy(context, &set->copies[i]);
        if (status != FERRY_OK)
            return fail(status, "copy %zu: %s", i, error_text());
    }
    for (size_t i = 0; i < set->count; i++)
        transfer_give_back_rings(set->copies[i].reserved);
    return FERRY_OK;
}

static void note_end(transfer *t)
{
    prepared_run *run = t->owner;
    prepared_copy *copy = &run->set->copies[t - run->transfers];
    report_at_end(run->set->header.context, t, run->started_at, &copy->report);
    if (t->status != FERRY_OK)
        run->set->failed = true;
}

static void forget(transfer *t)
{
    prepared_run *run = t->owner;
    ferry_prepared *set = run->set;
    run->listed--;
    prepared_drop(set);
}

const ferry_stream *prepared_stream(const prepared_copy *copy, side which,
                                    const ferry_stream *stream)
{
    if (stream)
        return stream;
    return which == SIDE_SRC ? &copy->options.src_stream : &copy->options.dst_stream;
}

/* Takes the run's transfers off the progress thread's list now: its next pass may be far off. */
static void await_forgotten(prepared_run *run)
{
    for (backoff pause = {0}; run->listed > 0; backoff_pause(&pause))
        progress_forget_drained(run->set->header.context->engine->background, run);
}

/* Also finds a stream that is being captured, if there is one. */
static ferry_status build_run(prepared_run *run, const ferry_stream *stream,
                              const ferry_stream **capturing)
{
    ferry_prepared *set = run->set;
    await_forgotten(run);
    destroy_transfers(run);
    run->used = true;
    ferry_status status = FERRY_OK;
    for (size_t i = 0; i < set->count; i++) {
        prepared_copy *copy = &set->copies[i];
        transfer *t = &run->transfers[i];
        transfer_init(t, set->header.context->engine, &copy->desc, &copy->chosen);
        verify_build(set->header.context, t);
        transfer_share_queues(t, copy->reserved);
        /* A full pool may have given the commit a larger ring than the copy asks for. */
        for (size_t k = 0; k < t->ring_count; k++)
            t->ring_needs[k].takes_larger = true;
        t->owner = run;
        t->on_end = note_end;
        t->in_flight = &set->header.context->calls;
        if (status == FERRY_OK)
            status = transfer_resolve_streams(t, prepared_stream(copy, SIDE_SRC, stream),
                                              prepared_stream(copy, SIDE_DST, stream));
        for (side each = SIDE_SRC; each <= SIDE_DST; each++) {
            if (t->deps[each].capturing)
                *capturing = prepared_stream(copy, each, stream);
        }
    }
    return status;
}

static void launch_run(prepared_run *run)
{
    ferry_prepared *set = run->set;
    ferry_context *context = set->header.context;
    set->latest = run;
    run->started_at = clock_ns();
    context->calls += set->count;
    transfers_launch(run->transfers, set->count);
    for (size_t i = 0; i < set->count; i++) {
        if (run->transfers[i].state == TRANSFER_DRAINED)
            continue;
        set->refcount++;
        run->listed++;
        progress_adopt(context->engine->background, &run->transfers[i], forget);
    }
}

ferry_status prepared_wait(ferry_prepared *set, int64_t deadline)
{
    return set->latest ? transfers_wait(set->latest->transfers, set->count, deadline) : FERRY_OK;
}

static bool has_retired_plan(const ferry_prepared *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (plan_is_retired(&set->copies[i].chosen))
            return true;
    }
    return false;
}

/* Plans the whole set again, after a check has retired one of its routes. */
static ferry_status replan(ferry_prepared *set)
{
    TRY(prepared_wait(set, NO_DEADLINE));
    for (size_t i = 0; i < COUNT_OF(set->runs); i++)
        await_forgotten(&set->runs[i]);
    set->latest = NULL;
    unreserve_all(set);
    return prepared_commit(set);
}

static ferry_status start_once(ferry_prepared *set, const ferry_stream *stream, bool *started)
{
    const ferry_stream *capturing = NULL;
    prepared_run *run = &set->runs[set->latest == &set->runs[0]];
    ferry_status status = build_run(run, stream, &capturing);
    if (status == FERRY_OK && !capturing)
        status = prepared_wait(set, NO_DEADLINE);
    /* The run that has just ended may have retired a route. */
    *started = status != FERRY_OK || !has_retired_plan(set);
    if (status == FERRY_OK && *started && !capturing) {
        launch_run(run);
        return FERRY_OK;
    }
    for (size_t i = 0; i < set->count; i++)
        transfer_abandon(&run->transfers[i]);
    return status == FERRY_OK && *started ? prepared_capture(set, stream, capturing) : status;
}

ferry_status prepared_start(ferry_prepared *set, const ferry_stream *stream)
{
    for (;;) {
        bool started;
        TRY(start_once(set, stream, &started));
        if (started)
            return FERRY_OK;
        TRY(replan(set));
    }
}

ferry_status prepared_add(ferry_prepared *set, const copy_desc *desc,
                          const ferry_copy_options *options)
{
    TRY(check_apart(set, desc));
    if (!array_reserve(&set->copies, &set->capacity, set->count + 1, sizeof *set->copies))
        return fail(FERRY_NO_MEMORY, "no memory to add it");
    copy_desc_hold(desc);
    set->copies[set->count++] = (prepared_copy){.desc = *desc, .options = *options};
    return FERRY_OK;
}

ferry_status prepared_commit(ferry_prepared *set)
{
    ferry_status status = reserve_all(set);
    set->committed = status == FERRY_OK;
    if (!set->committed)
        unreserve_all(set);
    return status;
}

ferry_report prepared_report(ferry_prepared *set, size_t index)
{
    prepared_copy *copy = &set->copies[index];
    /* A copy's report is written as it ends, under its transfer's lock. */
    transfer *t = set->latest ? &set->latest->transfers[index] : copy->reserved;
    pthread_mutex_lock(&t->lock);
    ferry_report known = copy->report;
    pthread_mutex_unlock(&t->lock);
    return known;
}
