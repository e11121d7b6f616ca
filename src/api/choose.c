#include "api/choose.h"

#include "base/route_name.h"
#include "route/route.h"

static ferry_status check_stream(const ferry_stream *stream, const char *field)
{
    if (stream->reserved || (stream->api == FERRY_API_NONE && stream->handle) ||
        (stream->api != FERRY_API_NONE &&
         (!backend_of(stream->api) || !backend_of(stream->api)->stream_inspect)))
        return fail(FERRY_INVALID, "%s must come from ferry_cuda_stream() or ferry_opencl_queue()",
                    field);
    return FERRY_OK;
}

ferry_status read_copy_options(const ferry_copy_options *given, ferry_copy_options *known)
{
    TRY(read_options(given, known, sizeof *known, "ferry_copy_options"));
    if (!route_name(known->route))
        return fail(FERRY_INVALID, "ferry_copy_options.route is %d, which names no route",
                    (int)known->route);
    TRY(route_check_exclusions(known->avoid_routes, "ferry_copy_options.avoid_routes"));
    TRY(check_stream(&known->src_stream, "src_stream"));
    TRY(check_stream(&known->dst_stream, "dst_stream"));
    return known->report ? check_result(known->report, "ferry_report") : FERRY_OK;
}

static const char *machine_obstacle(const ferry_context *context, method way, const allocation *dst,
                                    const allocation *src)
{
    if (context->engine->config.disabled_routes & FERRY_ROUTE_BIT(method_route(way)))
        return "it is disabled by a setting";
    return route_of(way)->obstacle(dst, src);
}

static const char *callers_obstacle(method way, const ferry_copy_options *options)
{
    if (options->route != FERRY_ROUTE_AUTO)
        return options->route == method_route(way) ? NULL : "another route is forced";
    if (options->avoid_routes & FERRY_ROUTE_BIT(method_route(way)))
        return "the caller avoids it";
    return NULL;
}

static const char *proof_obstacle(survey *s, method way)
{
    const finding *found = &s->known->methods[way];
    if (found->result == FERRY_VERDICT_OK)
        return NULL;
    /* A plain copy is given up only for wrong bytes: a busy machine can look like a hang. */
    if (!route_needs_proof(way, s->dst, s->src))
        return found->result == FERRY_VERDICT_CORRUPT ? found->detail : NULL;
    if (found->result == FERRY_VERDICT_UNTRIED)
        s->unproven |= METHOD_BIT(way);
    return *found->detail ? found->detail : "it is not proven yet";
}

ferry_status survey_pair(ferry_context *context, const allocation *dst, const allocation *src,
                         const ferry_copy_options *options, survey *out)
{
    survey s = {.context = context, .dst = dst, .src = src};
    pair_key key = pair_key_of(dst, src);
    TRY(pair_find(context->pairs, &key, &s.which));
    s.known = pair_known(s.which);
    for (method way = 0; way < METHOD_COUNT; way++) {
        candidate *each = &s.candidates[way];
        each->obstacle = machine_obstacle(context, way, dst, src);
        if (each->obstacle)
            continue;
        s.possible |= METHOD_BIT(way);
        each->obstacle = callers_obstacle(way, options);
        if (!each->obstacle)
            each->obstacle = proof_obstacle(&s, way);
        if (s.known->methods[way].timings.count > 0)
            each->timings = &s.known->methods[way].timings;
    }
    *out = s;
    return FERRY_OK;
}

ferry_status survey_plan(const survey *found, size_t size, const ferry_copy_options *options,
                         plan *out)
{
    if (plan_choose(found->candidates, size, out)) {
        if (options->chunk_size)
            out->tuned.chunk = options->chunk_size;
        return FERRY_OK;
    }
    ferry_route wanted = options->route == FERRY_ROUTE_AUTO ? FERRY_ROUTE_STAGED : options->route;
    method way = 0;
    while (method_route(way) != wanted)
        way++;
    bool broken =
        found->possible & METHOD_BIT(way) && verdict_is_fault(found->known->methods[way].result);
    return fail(broken ? FERRY_BROKEN_ROUTE : FERRY_UNSUPPORTED,
                "the %s route from %s to %s %s: %s", route_name(wanted),
                found->src->endpoint->device->name, found->dst->endpoint->device->name,
                broken ? "failed its proof" : "is not available", found->candidates[way].obstacle);
}

ferry_status choose_plan(ferry_context *context, const job *work, const ferry_copy_options *options,
                         plan *out)
{
    if (!callers_obstacle(METHOD_LOCAL, options) &&
        !machine_obstacle(context, METHOD_LOCAL, work->dst, work->src)) {
        *out = (plan){.way = METHOD_LOCAL, .tuned.chunk = work->size};
        return FERRY_OK;
    }

    survey s;
    TRY(survey_pair(context, work->dst, work->src, options, &s));
    if (s.unproven) {
        pair_request(context->pairs, s.which, s.possible);
        if (options->route != FERRY_ROUTE_AUTO) {
            pair_await(context->pairs, s.which, s.unproven);
            TRY(survey_pair(context, work->dst, work->src, options, &s));
        }
    }
    for (;;) {
        TRY(survey_plan(&s, work->size, options, out));
        ferry_status status = route_open(out->way, work->dst, work->src);
        if (status == FERRY_OK)
            return FERRY_OK;
        if (options->route != FERRY_ROUTE_AUTO)
            return fail(status, "the %s route is not available: %s", method_name(out->way),
                        error_text());
        log_line(context->engine->config.log, LOG_DEBUG, "not taking %s: %s", method_name(out->way),
                 error_text());
        s.candidates[out->way].obstacle = "it could not be opened";
    }
}
