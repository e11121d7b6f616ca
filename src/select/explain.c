#include "select/explain.h"

#include <stdio.h>
#include <string.h>

#include "base/route_name.h"
#include "base/text.h"

/* The protocol that stands for a route: its fastest possible one, or else its first. */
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
    char variant[64] = "";
    if (plan_traits(chosen)->variant)
        snprintf(variant, sizeof variant, ", %s", plan_traits(chosen)->variant);
    if (plan_traits(chosen)->unbeatable)
        snprintf(text, room, "one copy needs no trip through a staging buffer");
    else if (rivals > 0 && chosen->seconds > 0)
        snprintf(text, room, "it timed fastest for %s among the proven routes%s",
                 text_of_size(size).text, variant);
    else if (rivals > 0)
        snprintf(text, room, "it is the most direct proven route%s", variant);
    else
        snprintf(text, room, "no other route is open to this copy%s%s",
                 s->unproven ? " until a proof has run" : "", variant);
}

static void explain_loss(const plan *loser, const plan *chosen, char *text, size_t room)
{
    if (loser->seconds > chosen->seconds && chosen->seconds > 0)
        snprintf(text, room, "it would take %.2f times as long as %s",
                 loser->seconds / chosen->seconds, route_name(protocol_route(chosen->protocol)));
    else if (plan_traits(loser)->uses_tiles && !plan_traits(chosen)->unbeatable &&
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

static ferry_proof proof_of(const candidate_set *s, protocol_id protocol)
{
    const proof_result *found = &s->known->protocols[protocol];
    const char *obstacle = machine_obstacle(s->context, protocol, &s->dst, &s->src);
    ferry_proof proof = {.verdict = obstacle ? FERRY_VERDICT_UNAVAILABLE : found->result};
    snprintf(proof.detail, sizeof proof.detail, "%s", obstacle ? obstacle : found->detail);
    return proof;
}

void explain_route(const candidate_set *s, const ferry_copy_options *options, const plan *chosen,
                   ferry_explanation *out)
{
    bool open;
    size_t size = s->desc->size;
    plan own = plan_within(s, out->route, size, &open);
    if (out->route == FERRY_ROUTE_PEER) {
        out->kernel_stores = proof_of(s, PROTOCOL_PEER_STORES);
        out->kernel_loads = proof_of(s, PROTOCOL_PEER_LOADS);
        out->ipc = proof_of(s, PROTOCOL_IPC);
    }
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
    out->compressed = plan_traits(&own)->compresses;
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
