#include "api/choose.h"

#include "base/route_name.h"
#include "route/packing.h"
#include "route/route.h"

ferry_status check_stream(const ferry_stream *stream, const char *field)
{
    if (stream->reserved || (stream->api == FERRY_API_NONE && stream->handle) ||
        (stream->api != FERRY_API_NONE &&
         (!backend_of(stream->api) || !backend_of(stream->api)->stream_inspect)))
        return fail(FERRY_INVALID, "%s must come from ferry_cuda_stream() or ferry_opencl_queue()",
                    field);
    return FERRY_OK;
}

static ferry_status check_compression(const ferry_copy_options *options)
{
    if ((unsigned)options->type > FERRY_TYPE_INT64 ||
        (unsigned)options->compression > FERRY_COMPRESS_OFF)
        return fail(FERRY_INVALID, "ferry_copy_options has an unknown type or compression");
    if (options->compression != FERRY_COMPRESS_ON)
        return FERRY_OK;
    if (!plan_can_code(options->type))
        return fail(FERRY_INVALID,
                    "compression is forced on, but the element type is not bf16, fp16 or fp32");
    if (options->route != FERRY_ROUTE_AUTO && options->route != FERRY_ROUTE_STAGED)
        return fail(FERRY_UNSUPPORTED, "only the staged route has compression, not %s",
                    route_name(options->route));
    return FERRY_OK;
}

ferry_status read_copy_options(const ferry_copy_options *given, ferry_copy_options *known)
{
    TRY(read_options(given, known, sizeof *known, "ferry_copy_options"));
    if (!route_name(known->route))
        return fail(FERRY_INVALID, "ferry_copy_options.route is %d, which names no route",
                    (int)known->route);
    TRY(route_check_exclusions(known->avoid_routes, "ferry_copy_options.avoid_routes"));
    TRY(check_compression(known));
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

static bool is_forced(const ferry_copy_options *options)
{
    return options->route != FERRY_ROUTE_AUTO || options->compression == FERRY_COMPRESS_ON;
}

/* Unless it is forced, compression is not even proven where it cannot win. */
static const char *compression_obstacle(const job *work, const ferry_copy_options *options)
{
    if (options->compression == FERRY_COMPRESS_ON)
        return NULL;
    if (options->compression == FERRY_COMPRESS_OFF || !plan_can_code(options->type))
        return "the caller does not ask for compression";
    if (work->size < LEAST_COMPRESSED_SIZE)
        return "the copy is too small to gain from compression";
    if (work->src->endpoint->device->kind == FERRY_DEVICE_CPU ||
        work->dst->endpoint->device->kind == FERRY_DEVICE_CPU)
        return "a processor codes more slowly than it copies";
    return NULL;
}

static const char *callers_obstacle(method way, const job *work, const ferry_copy_options *options)
{
    if (options->compression == FERRY_COMPRESS_ON && way != METHOD_COMPRESSED)
        return "compression is forced";
    if (options->route != FERRY_ROUTE_AUTO && options->route != method_route(way))
        return "another route is forced";
    if (options->route == FERRY_ROUTE_AUTO &&
        options->avoid_routes & FERRY_ROUTE_BIT(method_route(way)))
        return "the caller avoids it";
    return packing_obstacle(way, work);
}

static const char *proof_obstacle(survey *s, method way)
{
    const finding *found = &s->known->methods[way];
    if (found->result == FERRY_VERDICT_OK)
        return NULL;
    /* A plain copy is given up only for wrong bytes: a busy machine can look like a hang. */
    if (!route_needs_proof(way, &s->dst, &s->src))
        return found->result == FERRY_VERDICT_CORRUPT ? found->detail : NULL;
    if (found->result == FERRY_VERDICT_UNTRIED)
        s->unproven |= METHOD_BIT(way);
    return *found->detail ? found->detail : "it is not proven yet";
}

static allocation as_routed(const job *work, side which)
{
    allocation memory = which == SIDE_SRC ? *work->src : *work->dst;
    if (work->layout && work->layout->scattered[which] && !on_host(&memory))
        memory.kind = FERRY_MEMORY_DEFAULT;
    return memory;
}

static void survey_method(survey *s, method way, const ferry_copy_options *options)
{
    candidate *each = &s->candidates[way];
    each->obstacle = machine_obstacle(s->context, way, &s->dst, &s->src);
    if (!each->obstacle && way == METHOD_COMPRESSED) {
        each->obstacle = compression_obstacle(s->work, options);
        each->extra_bytes = plan_extra_coded_bytes(options->type);
    }
    if (each->obstacle)
        return;
    s->possible |= METHOD_BIT(way);
    each->obstacle = callers_obstacle(way, s->work, options);
    if (!each->obstacle)
        each->obstacle = proof_obstacle(s, way);
    if (s->known->methods[way].timings.count > 0)
        each->timings = &s->known->methods[way].timings;
    if (s->work->layout)
        each->extra_seconds = packing_seconds(way, s->work);
}

ferry_status survey_pair(ferry_context *context, const job *work, const ferry_copy_options *options,
                         survey *out)
{
    *out = (survey){.context = context,
                    .work = work,
                    .dst = as_routed(work, SIDE_DST),
                    .src = as_routed(work, SIDE_SRC)};
    pair_key key = pair_key_of(&out->dst, &out->src);
    TRY(pair_find(context->pairs, &key, &out->which));
    out->known = pair_known(out->which);
    for (method way = 0; way < METHOD_COUNT; way++)
        survey_method(out, way, options);
    return FERRY_OK;
}

ferry_status survey_plan(const survey *found, const ferry_copy_options *options, plan *out)
{
    if (plan_choose(found->candidates, found->work->size, out)) {
        out->type = options->type;
        if (options->chunk_size)
            out->tuned.chunk = options->chunk_size;
        return FERRY_OK;
    }
    ferry_route wanted = options->route == FERRY_ROUTE_AUTO ? FERRY_ROUTE_STAGED : options->route;
    method way = options->compression == FERRY_COMPRESS_ON ? METHOD_COMPRESSED : 0;
    while (method_route(way) != wanted)
        way++;
    bool broken =
        found->possible & METHOD_BIT(way) && verdict_is_fault(found->known->methods[way].result);
    return fail(broken ? FERRY_BROKEN_ROUTE : FERRY_UNSUPPORTED,
                "the %s route from %s to %s %s: %s", method_name(way),
                found->src.endpoint->device->name, found->dst.endpoint->device->name,
                broken ? "failed its proof" : "is not available", found->candidates[way].obstacle);
}

static ferry_status open_plan(const survey *s, const ferry_copy_options *options, plan *chosen)
{
    TRY(packing_open(s->work, chosen));
    if (options->chunk_size && chosen->way == METHOD_ZERO_COPY)
        chosen->tuned.chunk = options->chunk_size;
    return route_open(chosen->way, &s->dst, &s->src);
}

ferry_status choose_plan(ferry_context *context, const job *work, const ferry_copy_options *options,
                         patience waiting, plan *out)
{
    if (!callers_obstacle(METHOD_LOCAL, work, options) &&
        !machine_obstacle(context, METHOD_LOCAL, work->dst, work->src)) {
        *out = (plan){.way = METHOD_LOCAL, .tuned.chunk = work->size};
        return packing_open(work, out);
    }

    survey s;
    TRY(survey_pair(context, work, options, &s));
    if (s.unproven) {
        pair_request(context->pairs, s.which, s.possible);
        if (waiting == WAIT_FOR_PROOFS || is_forced(options)) {
            pair_await(context->pairs, s.which,
                       waiting == WAIT_FOR_PROOFS ? s.possible : s.unproven);
            TRY(survey_pair(context, work, options, &s));
        }
    }
    for (;;) {
        TRY(survey_plan(&s, options, out));
        ferry_status status = open_plan(&s, options, out);
        if (status == FERRY_OK)
            return FERRY_OK;
        if (options->compression == FERRY_COMPRESS_ON ||
            (is_forced(options) && out->way != METHOD_COMPRESSED))
            return fail(status, "the %s route is not available: %s", method_name(out->way),
                        error_text());
        log_line(context->engine->config.log, LOG_DEBUG, "not taking %s: %s", method_name(out->way),
                 error_text());
        s.candidates[out->way].obstacle = "it could not be opened";
    }
}
