#include "select/select.h"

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
    if (!plan_can_compress(options->type))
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

static const char *machine_obstacle(const ferry_context *context, protocol_id protocol,
                                    const allocation *dst, const allocation *src)
{
    if (context->engine->config.disabled_routes & FERRY_ROUTE_BIT(protocol_route(protocol)))
        return "it is disabled by a setting";
    return route_of(protocol)->obstacle(dst, src);
}

static bool is_forced(const ferry_copy_options *options)
{
    return options->route != FERRY_ROUTE_AUTO || options->compression == FERRY_COMPRESS_ON;
}

/* Unless it is forced, compression is not even proven where it cannot win. */
static const char *compression_obstacle(const copy_desc *desc, const ferry_copy_options *options)
{
    if (options->compression == FERRY_COMPRESS_ON)
        return NULL;
    if (options->compression == FERRY_COMPRESS_OFF || !plan_can_compress(options->type))
        return "the caller does not ask for compression";
    if (desc->size < MIN_COMPRESSED_SIZE)
        return "the copy is too small to gain from compression";
    if (desc->src->endpoint->device->kind == FERRY_DEVICE_CPU ||
        desc->dst->endpoint->device->kind == FERRY_DEVICE_CPU)
        return "a processor codes more slowly than it copies";
    return NULL;
}

static const char *callers_obstacle(protocol_id protocol, const copy_desc *desc,
                                    const ferry_copy_options *options)
{
    if (options->compression == FERRY_COMPRESS_ON && protocol != PROTOCOL_COMPRESSED)
        return "compression is forced";
    if (options->route != FERRY_ROUTE_AUTO && options->route != protocol_route(protocol))
        return "another route is forced";
    if (options->route == FERRY_ROUTE_AUTO &&
        options->avoid_routes & FERRY_ROUTE_BIT(protocol_route(protocol)))
        return "the caller avoids it";
    return packing_obstacle(protocol, desc);
}

static const char *proof_obstacle(candidate_set *s, protocol_id protocol)
{
    const proof_result *found = &s->known->protocols[protocol];
    if (found->result == FERRY_VERDICT_OK)
        return NULL;
    /* A plain copy is given up only for wrong bytes: a busy machine can look like a hang. */
    if (!route_needs_proof(protocol, &s->dst, &s->src))
        return found->result == FERRY_VERDICT_CORRUPT ? found->detail : NULL;
    if (found->result == FERRY_VERDICT_UNTRIED)
        s->unproven |= PROTOCOL_BIT(protocol);
    return *found->detail ? found->detail : "it is not proven yet";
}

static allocation as_routed(const copy_desc *desc, side which)
{
    allocation memory = which == SIDE_SRC ? *desc->src : *desc->dst;
    if (desc->layout && desc->layout->scattered[which] && !on_host(&memory))
        memory.kind = FERRY_MEMORY_DEFAULT;
    return memory;
}

static void add_candidate(candidate_set *s, protocol_id protocol, const ferry_copy_options *options)
{
    candidate *each = &s->candidates[protocol];
    each->obstacle = machine_obstacle(s->context, protocol, &s->dst, &s->src);
    if (!each->obstacle && protocol == PROTOCOL_COMPRESSED) {
        each->obstacle = compression_obstacle(s->desc, options);
        each->extra_bytes = plan_extra_coded_bytes(options->type);
    }
    if (each->obstacle)
        return;
    s->possible |= PROTOCOL_BIT(protocol);
    each->obstacle = callers_obstacle(protocol, s->desc, options);
    if (!each->obstacle)
        each->obstacle = proof_obstacle(s, protocol);
    if (s->known->protocols[protocol].timings.count > 0)
        each->timings = &s->known->protocols[protocol].timings;
    if (s->desc->layout)
        each->extra_seconds = packing_seconds(protocol, s->desc);
}

ferry_status list_candidates(ferry_context *context, const copy_desc *desc,
                             const ferry_copy_options *options, candidate_set *out)
{
    *out = (candidate_set){.context = context,
                           .desc = desc,
                           .dst = as_routed(desc, SIDE_DST),
                           .src = as_routed(desc, SIDE_SRC)};
    pair_key key = pair_key_of(&out->dst, &out->src);
    TRY(pair_find(context->pairs, &key, &out->which));
    out->known = pair_known(out->which);
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        add_candidate(out, protocol, options);
    return FERRY_OK;
}

ferry_status plan_from_candidates(const candidate_set *found, const ferry_copy_options *options,
                                  plan *out)
{
    if (plan_choose(found->candidates, found->desc->size, out)) {
        out->type = options->type;
        if (options->chunk_size)
            out->tuned.chunk = options->chunk_size;
        return FERRY_OK;
    }
    ferry_route wanted = options->route == FERRY_ROUTE_AUTO ? FERRY_ROUTE_STAGED : options->route;
    protocol_id protocol = options->compression == FERRY_COMPRESS_ON ? PROTOCOL_COMPRESSED : 0;
    while (protocol_route(protocol) != wanted)
        protocol++;
    bool broken = found->possible & PROTOCOL_BIT(protocol) &&
                  verdict_is_fault(found->known->protocols[protocol].result);
    return fail(broken ? FERRY_BROKEN_ROUTE : FERRY_UNSUPPORTED,
                "the %s route from %s to %s %s: %s", protocol_name(protocol),
                found->src.endpoint->device->name, found->dst.endpoint->device->name,
                broken ? "failed its proof" : "is not available",
                found->candidates[protocol].obstacle);
}

static ferry_status open_plan(const candidate_set *s, const ferry_copy_options *options,
                              plan *chosen)
{
    TRY(packing_open(s->desc, chosen));
    if (options->chunk_size && chosen->protocol == PROTOCOL_ZERO_COPY)
        chosen->tuned.chunk = options->chunk_size;
    return route_open(chosen->protocol, &s->dst, &s->src);
}

ferry_status choose_plan(ferry_context *context, const copy_desc *desc,
                         const ferry_copy_options *options, proof_wait waiting, plan *out)
{
    if (!callers_obstacle(PROTOCOL_LOCAL, desc, options) &&
        !machine_obstacle(context, PROTOCOL_LOCAL, desc->dst, desc->src)) {
        *out = (plan){.protocol = PROTOCOL_LOCAL, .tuned.chunk = desc->size};
        return packing_open(desc, out);
    }

    candidate_set s;
    TRY(list_candidates(context, desc, options, &s));
    if (s.unproven) {
        pair_request(context->pairs, s.which, s.possible);
        if (waiting == WAIT_FOR_PROOFS || is_forced(options)) {
            pair_await(context->pairs, s.which,
                       waiting == WAIT_FOR_PROOFS ? s.possible : s.unproven);
            TRY(list_candidates(context, desc, options, &s));
        }
    }
    for (;;) {
        TRY(plan_from_candidates(&s, options, out));
        ferry_status status = open_plan(&s, options, out);
        if (status == FERRY_OK)
            return FERRY_OK;
        if (options->compression == FERRY_COMPRESS_ON ||
            (is_forced(options) && out->protocol != PROTOCOL_COMPRESSED))
            return fail(status, "the %s route is not available: %s", protocol_name(out->protocol),
                        error_text());
        log_line(context->engine->config.log, LOG_DEBUG, "not taking %s: %s",
                 protocol_name(out->protocol), error_text());
        s.candidates[out->protocol].obstacle = "it could not be opened";
    }
}
