/* Proving a pair's routes on request, and putting the planner's choice into words. */
#include <stdio.h>
#include <string.h>

#include "base/route_name.h"
#include "base/text.h"
#include "route/route.h"
#include "select/select.h"

static ferry_status prove(ferry_context *context, const allocation *dst, const allocation *src,
                          uint32_t flags)
{
    candidate_set s;
    copy_desc desc = {.dst = dst, .src = src};
    ferry_copy_options options = {0};
    if (flags & FERRY_PROVE_COMPRESSION)
        options.compression = FERRY_COMPRESS_ON;
    TRY(list_candidates(context, &desc, &options, &s));
    if (flags & FERRY_PROVE_AGAIN)
        pair_request_again(context->pairs, s.which, s.possible);
    else
        pair_request(context->pairs, s.which, s.possible);
    pair_await(context->pairs, s.which, s.possible);

    /* Loading kernels takes milliseconds. Peer access waits for a copy, as a device has few. */
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        if (protocol != PROTOCOL_PEER && s.possible & PROTOCOL_BIT(protocol) &&
            pair_known(s.which)->protocols[protocol].result == FERRY_VERDICT_OK)
            route_open(protocol, dst, src);
    }
    return FERRY_OK;
}

static ferry_status prove_as_call(ferry_context *context, const allocation *dst,
                                  const allocation *src, uint32_t flags)
{
    TRY(context_begin_call(context));
    ferry_status status = prove(context, dst, src, flags);
    context_end_call(context);
    return status;
}

ferry_status ferry_prove(ferry_buffer *dst, ferry_buffer *src, uint32_t flags)
{
    TRY(check_buffers(dst, src));
    if (flags & ~(FERRY_PROVE_AGAIN | FERRY_PROVE_COMPRESSION))
        return fail(FERRY_INVALID, "ferry_prove was given an unknown flag (0x%x)", flags);
    return prove_as_call(dst->header.context, &dst->memory.view, &src->memory.view, flags);
}

ferry_status ferry_warmup(ferry_device *dst, ferry_device *src)
{
    TRY(handle_check_open(dst, HANDLE_DEVICE, "the destination device"));
    TRY(handle_check_open(src, HANDLE_DEVICE, "the source device"));
    ferry_context *context = dst->header.context;
    if (src->header.context != context)
        return fail(FERRY_INVALID, "the two devices belong to different contexts");

    allocation to = {0};
    allocation from = {0};
    TRY(endpoint_acquire(context->engine, dst->device, NULL, &to.endpoint));
    ferry_status status = endpoint_acquire(context->engine, src->device, NULL, &from.endpoint);
    if (status == FERRY_OK) {
        status = prove_as_call(context, &to, &from, 0);
        endpoint_release(context->engine, from.endpoint);
    }
    endpoint_release(context->engine, to.endpoint);
    return status;
}

/* The way that stands for a route: its fastest open one, or else its first. */
static plan plan_within(const candidate_set *s, ferry_route wanted, size_t size, bool *open)
{
    candidate within[PROTOCOL_COUNT];
    plan best = {.protocol = PROTOCOL_COUNT};
    for (protocol_id protocol = PROTOCOL_COUNT; protocol-- > 0;) {
        within[protocol] = s->candidates[protocol];
        if (protocol_route(protocol) == wanted)
            best.protocol = protocol;
        else
            within[protocol].obstacle = "";
    }
    *open = plan_choose(within, size, &best);
    return best;
}

static void explain_choice(const candidate_set *s, const plan *chosen, size_t size, char *text,
                           size_t room)
{
    size_t rivals = 0;
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        rivals += !s->candidates[protocol].obstacle &&
                  protocol_route(protocol) != protocol_route(chosen->protocol);
    const char *rings = chosen->protocol == PROTOCOL_STAGED_TWO_RINGS
                            ? ", through a ring for each side"
                        : chosen->protocol == PROTOCOL_COMPRESSED ? ", with compression"
                                                                  : "";
    if (chosen->protocol == PROTOCOL_LOCAL)
        snprintf(text, room, "one copy needs no trip through a staging buffer");
    else if (rivals > 0 && chosen->seconds > 0)
        snprintf(text, room, "it timed fastest for %s among the proven routes%s",
                 text_of_size(size).text, rings);
    else if (rivals > 0)
        snprintf(text, room, "it is the most direct proven route%s", rings);
    else
        snprintf(text, room, "no other route is open to this copy%s%s",
                 s->unproven ? " until a proof has run" : "", rings);
}

static void explain_loss(const plan *loser, const plan *chosen, char *text, size_t room)
{
    if (loser->seconds > chosen->seconds && chosen->seconds > 0)
        snprintf(text, room, "it would take %.2f times as long as %s",
                 loser->seconds / chosen->seconds, route_name(protocol_route(chosen->protocol)));
    else if (loser->protocol == PROTOCOL_ZERO_COPY && chosen->protocol != PROTOCOL_LOCAL &&
             chosen->seconds > 0)
        snprintf(text, room, "it would gain too little on %s to be worth running kernels",
                 route_name(protocol_route(chosen->protocol)));
    else
        snprintf(text, room, "%s is more direct", route_name(protocol_route(chosen->protocol)));
}

static void add_why_uncompressed(const candidate_set *s, char *text, size_t room)
{
    const char *obstacle = s->candidates[PROTOCOL_COMPRESSED].obstacle;
    bool broken = s->possible & PROTOCOL_BIT(PROTOCOL_COMPRESSED) &&
                  verdict_is_fault(s->known->protocols[PROTOCOL_COMPRESSED].result);
    size_t used = strlen(text);
    snprintf(text + used, room - used, "; %s: %s",
             broken ? "compression failed its proof" : "not compressed",
             obstacle ? obstacle : "the codec timed too slow to gain");
}

static void explain_route(const candidate_set *s, const ferry_copy_options *options,
                          const plan *chosen, ferry_explanation *out)
{
    bool open;
    size_t size = s->desc->size;
    plan own = plan_within(s, out->route, size, &open);
    bool is_staged = out->route == FERRY_ROUTE_STAGED;
    if (is_staged && options->compression == FERRY_COMPRESS_ON)
        own.protocol = PROTOCOL_COMPRESSED;
    const proof_result *found = &s->known->protocols[own.protocol];
    out->verdict =
        s->possible & PROTOCOL_BIT(own.protocol) ? found->result : FERRY_VERDICT_UNAVAILABLE;
    out->chosen = chosen->protocol == own.protocol;
    if (!open) {
        snprintf(out->reason, sizeof out->reason, "%s", s->candidates[own.protocol].obstacle);
        return;
    }
    out->seconds = own.seconds;
    out->compressed = own.protocol == PROTOCOL_COMPRESSED;
    out->chunk_size = min_size(out->chosen ? chosen->tuned.chunk : own.tuned.chunk, size);

    const proof_result *one_ring = &s->known->protocols[PROTOCOL_STAGED];
    if (own.protocol == PROTOCOL_STAGED_TWO_RINGS && verdict_is_fault(one_ring->result)) {
        out->verdict = one_ring->result;
        snprintf(out->reason, sizeof out->reason,
                 "with one ring pinned for both sides, %s; it runs with a ring for each",
                 one_ring->detail);
    } else if (verdict_is_fault(found->result)) {
        snprintf(out->reason, sizeof out->reason, "%s", found->detail);
    } else if (found->result != FERRY_VERDICT_OK && *found->detail) {
        snprintf(out->reason, sizeof out->reason, "it needs no proof, and none could run: %s",
                 found->detail);
    } else if (out->chosen) {
        explain_choice(s, chosen, size, out->reason, sizeof out->reason);
    } else {
        explain_loss(&own, chosen, out->reason, sizeof out->reason);
    }
    if (is_staged && !out->compressed && options->compression == FERRY_COMPRESS_AUTO &&
        plan_can_compress(options->type))
        add_why_uncompressed(s, out->reason, sizeof out->reason);
}

ferry_status ferry_explain(ferry_buffer *dst, ferry_buffer *src, size_t size,
                           const ferry_copy_options *options, ferry_route asked_route,
                           ferry_explanation *explanation)
{
    ferry_copy_options known;
    candidate_set s;
    TRY(check_buffers(dst, src));
    TRY(read_copy_options(options, &known));
    if (!route_name(asked_route))
        return fail(FERRY_INVALID, "%d names no route", (int)asked_route);
    copy_desc desc = {.dst = &dst->memory.view, .src = &src->memory.view, .size = size};
    TRY(list_candidates(dst->header.context, &desc, &known, &s));

    plan chosen = {.protocol = PROTOCOL_COUNT};
    ferry_status status = plan_from_candidates(&s, &known, &chosen);
    if (status != FERRY_OK && asked_route == FERRY_ROUTE_AUTO)
        return status;
    ferry_explanation result = {
        .route = asked_route == FERRY_ROUTE_AUTO ? protocol_route(chosen.protocol) : asked_route};
    explain_route(&s, &known, &chosen, &result);
    return write_result(explanation, &result, sizeof result, "ferry_explanation");
}
