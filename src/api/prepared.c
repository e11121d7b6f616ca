#include "prepared/prepared.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "engine/progress.h"
#include "engine/streams.h"
#include "route/route.h"
#include "select/select.h"

static ferry_status check_set(ferry_prepared *set)
{
    return handle_check_open(set, HANDLE_PREPARED, "the prepared transfer");
}

ferry_status ferry_prepared_create(ferry_context *context, ferry_prepared **prepared)
{
    TRY(handle_check_open(context, HANDLE_CONTEXT, "the context"));
    TRY(check_given(prepared, "the place for the prepared transfer"));
    ferry_prepared *set = calloc(1, sizeof *set);
    if (!set)
        return fail(FERRY_NO_MEMORY, "no memory for a prepared transfer");
    set->header = handle_new(HANDLE_PREPARED, context);
    set->refcount = 1;
    context_hold(context);
    *prepared = set;
    return FERRY_OK;
}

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
        copy_desc_drop(&set->copies[i].load);
    free(set->copies);
    free(set);
    context_drop(context);
}

void ferry_prepared_release(ferry_prepared *prepared)
{
    if (!prepared || handle_check(prepared, HANDLE_PREPARED, "the prepared transfer") != FERRY_OK)
        return;
    prepared->header.kind = 0;
    prepared_drop(prepared);
}

static ferry_status check_apart(const ferry_prepared *set, const cargo *load)
{
    for (size_t i = 0; i < set->count; i++) {
        const cargo *other = &set->copies[i].load;
        if (copy_desc_writes_into(load, other, SIDE_DST))
            return fail(FERRY_INVALID, "its destination and that of copy %zu overlap", i);
        if (copy_desc_writes_into(load, other, SIDE_SRC))
            return fail(FERRY_INVALID, "its destination and the source of copy %zu overlap", i);
        if (copy_desc_writes_into(other, load, SIDE_SRC))
            return fail(FERRY_INVALID, "its source and the destination of copy %zu overlap", i);
    }
    return FERRY_OK;
}

static ferry_status append(ferry_prepared *set, const cargo *load,
                           const ferry_copy_options *options)
{
    prepared_copy copy = {.load = *load};
    if (load->dst->header.context != set->header.context)
        return fail(FERRY_INVALID, "its buffers belong to another context");
    TRY(read_copy_options(options, &copy.options));
    TRY(run_check_streams(&load->desc, &copy.options));
    TRY(check_apart(set, load));
    if (!array_reserve(&set->copies, &set->capacity, set->count + 1, sizeof *set->copies))
        return fail(FERRY_NO_MEMORY, "no memory to add it");
    copy_desc_hold(load);
    set->copies[set->count++] = copy;
    return FERRY_OK;
}

static ferry_status check_describing(ferry_prepared *set)
{
    TRY(check_set(set));
    return set->committed ? fail(FERRY_INVALID, "the prepared transfer is committed already")
                          : FERRY_OK;
}

/* `described` is the status of making the cargo. */
static ferry_status add(ferry_prepared *set, ferry_status described, cargo *load,
                        const ferry_copy_options *options)
{
    ferry_status status = described == FERRY_OK ? append(set, load, options) : described;
    if (status == FERRY_OK)
        return FERRY_OK;
    if (described == FERRY_OK)
        copy_desc_free(load);
    return fail(status, "copy %zu: %s", set->count, error_text());
}

ferry_status ferry_prepared_add(ferry_prepared *prepared, ferry_buffer *dst, size_t dst_offset,
                                ferry_buffer *src, size_t src_offset, size_t size,
                                const ferry_copy_options *options)
{
    cargo load;
    TRY(check_describing(prepared));
    return add(prepared, copy_desc_of_range(dst, dst_offset, src, src_offset, size, &load), &load,
               options);
}

ferry_status ferry_prepared_add_region(ferry_prepared *prepared, ferry_buffer *dst,
                                       ferry_buffer *src, const ferry_region *region,
                                       const ferry_copy_options *options)
{
    cargo load;
    TRY(check_describing(prepared));
    return add(prepared, copy_desc_of_region(dst, src, region, &load), &load, options);
}

ferry_status ferry_prepared_add_blocks(ferry_prepared *prepared, ferry_buffer *dst,
                                       ferry_buffer *src, const ferry_block *blocks, size_t count,
                                       const ferry_copy_options *options)
{
    cargo load;
    TRY(check_describing(prepared));
    return add(prepared, copy_desc_of_blocks(dst, src, blocks, count, &load), &load, options);
}

static ferry_status reserve_copy(ferry_context *context, prepared_copy *copy)
{
    TRY(choose_plan(context, &copy->load.desc, &copy->options, WAIT_FOR_PROOFS, &copy->chosen));
    transfer *reserved = copy->reserved = malloc(sizeof *reserved);
    if (!reserved)
        return fail(FERRY_NO_MEMORY, "no memory to prepare it");
    transfer_init(reserved, context->engine, &copy->load.desc, &copy->chosen);
    route_build(reserved);
    copy->report = run_report_of(reserved);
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

ferry_status ferry_prepared_commit(ferry_prepared *prepared)
{
    TRY(check_describing(prepared));
    TRY(context_begin_call(prepared->header.context));
    ferry_status status = reserve_all(prepared);
    prepared->committed = status == FERRY_OK;
    if (!prepared->committed)
        unreserve_all(prepared);
    context_end_call(prepared->header.context);
    return status;
}

static void note_end(transfer *t)
{
    prepared_run *run = t->owner;
    prepared_copy *copy = &run->set->copies[t - run->transfers];
    run_note_end(run->set->header.context, t, run->started_at, &copy->report);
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

/* Also finds a stream that is being captured, if there is one. */
static ferry_status build_run(prepared_run *run, const ferry_stream *stream,
                              const ferry_stream **capturing)
{
    ferry_prepared *set = run->set;
    /* The progress thread looks only now and then, which would set the pace of short runs. */
    for (backoff pause = {0}; run->listed > 0; backoff_pause(&pause))
        progress_forget_drained(set->header.context->engine->background, run);
    destroy_transfers(run);
    run->used = true;
    ferry_status status = FERRY_OK;
    for (size_t i = 0; i < set->count; i++) {
        prepared_copy *copy = &set->copies[i];
        transfer *t = &run->transfers[i];
        transfer_init(t, set->header.context->engine, &copy->load.desc, &copy->chosen);
        route_build(t);
        transfer_share_queues(t, copy->reserved);
        t->owner = run;
        t->on_end = note_end;
        t->in_flight = &set->header.context->calls;
        if (status == FERRY_OK)
            status = run_resolve_streams(t, prepared_stream(copy, SIDE_SRC, stream),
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

static ferry_status wait_for_latest(ferry_prepared *set, int64_t deadline)
{
    return set->latest ? transfers_wait(set->latest->transfers, set->count, deadline) : FERRY_OK;
}

static ferry_status start(ferry_prepared *set, const ferry_stream *stream)
{
    const ferry_stream *capturing = NULL;
    prepared_run *run = &set->runs[set->latest == &set->runs[0]];
    ferry_status status = build_run(run, stream, &capturing);
    if (status == FERRY_OK && !capturing)
        status = wait_for_latest(set, NO_DEADLINE);
    if (status == FERRY_OK && !capturing) {
        launch_run(run);
        return FERRY_OK;
    }
    for (size_t i = 0; i < set->count; i++)
        transfer_abandon(&run->transfers[i]);
    return status == FERRY_OK ? prepared_capture(set, stream, capturing) : status;
}

ferry_status ferry_prepared_start(ferry_prepared *prepared, const ferry_stream *stream)
{
    TRY(check_set(prepared));
    if (!prepared->committed)
        return fail(FERRY_INVALID, "the prepared transfer is not committed yet");
    if (stream)
        TRY(check_stream(stream, "the stream"));
    TRY(context_begin_call(prepared->header.context));
    ferry_status status = start(prepared, stream && stream->api != FERRY_API_NONE ? stream : NULL);
    context_end_call(prepared->header.context);
    return status;
}

ferry_status ferry_prepared_wait(ferry_prepared *prepared, int64_t timeout_ms)
{
    TRY(handle_check(prepared, HANDLE_PREPARED, "the prepared transfer"));
    return wait_for_latest(prepared, clock_deadline(timeout_ms));
}

ferry_status ferry_prepared_test(ferry_prepared *prepared, bool *done)
{
    TRY(handle_check(prepared, HANDLE_PREPARED, "the prepared transfer"));
    TRY(check_given(done, "the place for the answer"));
    ferry_status status = wait_for_latest(prepared, 0);
    *done = status != FERRY_TIMEOUT;
    return *done ? status : FERRY_OK;
}

ferry_status ferry_prepared_report(ferry_prepared *prepared, size_t index, ferry_report *report)
{
    TRY(handle_check(prepared, HANDLE_PREPARED, "the prepared transfer"));
    if (!prepared->committed || index >= prepared->count)
        return fail(FERRY_INVALID, "the prepared transfer has no committed copy %zu", index);
    prepared_copy *copy = &prepared->copies[index];
    /* A copy's report is written as it ends, under its transfer's lock. */
    transfer *t = prepared->latest ? &prepared->latest->transfers[index] : copy->reserved;
    pthread_mutex_lock(&t->lock);
    ferry_report known = copy->report;
    pthread_mutex_unlock(&t->lock);
    return write_result(report, &known, sizeof known, "ferry_report");
}
