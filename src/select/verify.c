#include "select/verify.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/route_name.h"
#include "route/route.h"
#include "select/select.h"

/* By default, direct copies from this size on are all sampled, and one in SMALL_PERIOD below it. */
#define ALWAYS_SAMPLED_SIZE (4 * MIB)
enum { SMALL_PERIOD = 64 };
/* Attempt 0 is as planned, the next goes through the host, and one more if that was wrong too. */
enum { LAST_ATTEMPT = 2 };

/* What reading a sample back adds, and the bytes a second that a GPU's checksum covers. */
#define CHECK_SECONDS 6e-6
#define CHECKSUM_RATE 1e12

check_kind verify_kind(const settings *config, bool direct, size_t size, unsigned count)
{
    if (size == 0 || config->verify == VERIFY_OFF)
        return CHECK_NONE;
    if (config->verify != VERIFY_AUTO)
        return config->verify == VERIFY_FULL ? CHECK_FULL : CHECK_SAMPLE;
    return direct && (size >= ALWAYS_SAMPLED_SIZE || count % SMALL_PERIOD == 0) ? CHECK_SAMPLE
                                                                                : CHECK_NONE;
}

static check_kind kind_for(const settings *config, bool direct, const copy_desc *desc,
                           unsigned count)
{
    return on_host(desc->src) || on_host(desc->dst)
               ? CHECK_NONE
               : verify_kind(config, direct, desc->size, count);
}

double verify_seconds(const ferry_context *context, protocol_id protocol, const copy_desc *desc)
{
    const settings *config = &context->engine->config;
    bool direct = protocol_table[protocol].direct;
    check_kind kind = kind_for(config, direct, desc, 0);
    if (kind != CHECK_SAMPLE)
        return kind == CHECK_FULL ? CHECK_SECONDS + (double)desc->size / CHECKSUM_RATE : 0;
    return kind_for(config, direct, desc, 1) == CHECK_NONE ? CHECK_SECONDS / SMALL_PERIOD
                                                           : CHECK_SECONDS;
}

static void build(transfer *t, check_kind kind)
{
    route_build(t);
    if (kind == CHECK_NONE)
        return;
    uint64_t seed = (uint64_t)clock_ns() * UINT64_C(0x9E3779B97F4A7C15);
    t->check = check_spec_for(kind, &t->desc, 0, seed ^ seed >> 32);
    check_add(t, SIDE_DST);
    check_add(t, SIDE_SRC);
}

/* A protocol that needs no proof is the last resort, and is retired only if it fails again. */
static void retire(const transfer *t)
{
    protocol_id protocol = t->chosen.protocol;
    if (t->chosen.pair &&
        (t->attempts == LAST_ATTEMPT || route_needs_proof(protocol, t->desc.dst, t->desc.src)))
        pair_retire(t->context->pairs, t->chosen.pair, protocol, check_mismatch_text(&t->check));
}

/* A device whose checksum kernel did nothing gets no kernels in the next attempt. */
static void start_again(transfer *t, plan *again)
{
    check_kind kind = t->check.kind;
    const bool kernels_fail[2] = {t->checked[0].kernels_fail, t->checked[1].kernels_fail};
    for (side each = SIDE_SRC; each <= SIDE_DST; each++) {
        if (kernels_fail[each] && again->packing[each] == PACKING_SCRATCH)
            again->packing[each] = PACKING_DRIVER;
    }
    transfer_restart(t, again);
    build(t, kind);
    for (side each = SIDE_SRC; each <= SIDE_DST; each++)
        t->checked[each].kernels_fail = kernels_fail[each];
}

static bool recover(transfer *t, ferry_status cause)
{
    char problem[ERROR_TEXT_SIZE];
    snprintf(problem, sizeof problem, "%s", error_text());
    if (cause == FERRY_BROKEN_ROUTE)
        retire(t);
    if (t->released) {
        error_set("%s. The copy cannot be made again, since later work on its streams was already "
                  "released: what that work read is not to be trusted",
                  problem);
        return false;
    }
    const uint32_t all_routes =
        (FERRY_ROUTE_BIT(ROUTE_COUNT) - 1) & ~FERRY_ROUTE_BIT(FERRY_ROUTE_AUTO);
    ferry_copy_options through_host = {.avoid_routes =
                                           all_routes & ~FERRY_ROUTE_BIT(FERRY_ROUTE_STAGED)};
    plan again;
    if (t->chosen.forced || t->attempts == LAST_ATTEMPT ||
        choose_plan(t->context, &t->desc, &through_host, WAIT_IF_FORCED, &again) != FERRY_OK) {
        error_set("%s", problem);
        return false;
    }
    start_again(t, &again);
    return true;
}

static void build_with_count(ferry_context *context, transfer *t, unsigned count)
{
    t->context = context;
    t->recover = recover;
    build(t, kind_for(&context->engine->config, plan_traits(&t->chosen)->direct, &t->desc, count));
}

void verify_build(ferry_context *context, transfer *t)
{
    bool counts =
        plan_traits(&t->chosen)->direct && t->desc.size < ALWAYS_SAMPLED_SIZE && t->desc.size > 0;
    build_with_count(context, t, counts ? pair_count_small_copy(t->chosen.pair) : 0);
}

void verify_build_between_ranks(ferry_context *context, transfer *t)
{
    const settings *config = &context->engine->config;
    if (on_host(t->desc.src) == on_host(t->desc.dst)) {
        verify_build(context, t);
        return;
    }
    t->context = context;
    t->recover = recover;
    build(t, verify_kind(config, false, t->desc.size, 0));
}

void verify_build_for_reserve(ferry_context *context, transfer *t)
{
    build_with_count(context, t, 0);
}

bool plan_is_retired(const plan *chosen)
{
    if (!chosen->pair)
        return false;
    const proof_result *results = pair_known(chosen->pair)->protocols;
    protocol_id copies = protocol_of_route(protocol_route(chosen->protocol), false);
    return results[chosen->protocol].result == FERRY_VERDICT_CORRUPT ||
           (plan_traits(chosen)->direct && verdict_is_fault(results[copies].result));
}
