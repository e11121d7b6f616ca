#include <stdlib.h>

#include "api/arguments.h"
#include "base/clock.h"
#include "engine/pool.h"
#include "engine/summary.h"
#include "probe/pairs.h"

static void context_destroy(ferry_context *context)
{
    pairs_destroy(context->pairs);
    summary_destroy(context->summary);
    if (context->engine)
        engine_destroy(context->engine);
    for (size_t api = 0; api < API_COUNT; api++)
        free(context->devices[api]);
    pthread_mutex_destroy(&context->lock);
    context->header.kind = 0;
    free(context);
}

static ferry_status create_parts(ferry_context *context, const settings *config)
{
    TRY(engine_create(config, &context->engine));
    TRY(pairs_create(&context->engine->config, &context->pairs));
    return config->log >= LOG_SUMMARY ? summary_create(&context->summary) : FERRY_OK;
}

ferry_status ferry_open(const ferry_options *options, ferry_context **context)
{
    ferry_options known;
    settings config;
    TRY(check_given(context, "the place for the context"));
    TRY(read_options(options, &known, sizeof known, "ferry_options"));
    TRY(settings_load(&known, &config));

    ferry_context *opened = calloc(1, sizeof *opened);
    if (!opened)
        return fail(FERRY_NO_MEMORY, "no memory for a context");
    opened->header = handle_new(HANDLE_CONTEXT, opened);
    opened->refcount = 1;
    opened->destroy = context_destroy;
    pthread_mutex_init(&opened->lock, NULL);
    ferry_status status = create_parts(opened, &config);
    if (status != FERRY_OK) {
        context_destroy(opened);
        return status;
    }
    *context = opened;
    return FERRY_OK;
}

static ferry_status check_no_communicator(const ferry_context *context)
{
    if (context->communicators > 0)
        return fail(FERRY_INVALID, "the context still has a communicator: destroy that first");
    return FERRY_OK;
}

ferry_status ferry_close(ferry_context *context)
{
    if (!context)
        return FERRY_OK;
    TRY(handle_check(context, HANDLE_CONTEXT, "the context"));
    TRY(check_no_communicator(context));
    if (atomic_exchange(&context->closed, true))
        return fail(FERRY_INVALID, "the context is closed already");
    if (check_no_communicator(context) != FERRY_OK) { /* another thread has begun to make one */
        context->closed = false;
        return FERRY_INVALID;
    }

    uint32_t timeout_ms = context->engine->config.close_timeout_ms;
    countdown limit = countdown_start(timeout_ms);
    for (backoff pause = {0}; context->calls > 0; backoff_pause(&pause)) {
        if (countdown_expired(&limit)) {
            context->closed = false;
            return fail(FERRY_TIMEOUT,
                        "copies are still in flight after %u ms, so the context "
                        "stays open",
                        timeout_ms);
        }
    }
    pairs_stop(context->pairs);
    engine_quiesce(context->engine);
    if (context->summary)
        summary_print(context->summary);
    context_drop(context);
    return FERRY_OK;
}

ferry_status ferry_context_usage(ferry_context *context, ferry_usage *usage)
{
    TRY(handle_check_open(context, HANDLE_CONTEXT, "the context"));
    ferry_usage now = {.driver_allocations = context->engine->driver_allocations,
                       .held_pointers = context->held_pointers};
    pool_usage(context->engine->staging, &now.pinned_bytes, &now.peak_pinned_bytes);
    return write_result(usage, &now, sizeof now, "ferry_usage");
}
