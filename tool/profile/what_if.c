/* Prices a timeline's copies with the planner's cost model, for the replay. */
#include "tool/profile/what_if.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "tool/model/machine_plan.h"
#include "tool/model/named_machine.h"
#include "tool/profile/what_if_replay.h"

/* What even the smallest copy to or from the host occupies its engine for, on any link. */
#define SHORTEST_HOST_COPY 2e-6

typedef struct pricing {
    const what_if_question *question;
    const machine *m;
    uint64_t between_gpus, with_host, without_rate;
    bool estimated;
} pricing;

static const char *link_title(const char *target)
{
    static const char *const titles[][2] = {
        {"pcie3", "PCIe 3"}, {"pcie4", "PCIe 4"}, {"pcie5", "PCIe 5"}, {"nvlink", "NVLink"}};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        if (strcmp(target, titles[i][0]) == 0)
            return titles[i][1];
    return NULL;
}

static ferry_status open_target(const what_if_question *question, size_t gpu_count, machine **out)
{
    if (link_title(question->target))
        return named_machine_create(question->target, max_size(gpu_count, 2), out);
    if (access(question->target, F_OK) != 0)
        return fail(FERRY_INVALID, "\"%s\" is neither pcie3, pcie4, pcie5, nvlink nor a file",
                    question->target);
    machine *m;
    TRY(machine_load(&question->target, 1, &m));
    if (m->gpu_count >= gpu_count) {
        *out = m;
        return FERRY_OK;
    }
    error_set("the trace uses %zu GPUs, but %s has %zu", gpu_count, question->target, m->gpu_count);
    machine_free(m);
    return FERRY_INVALID;
}

ferry_status what_if_check(const what_if_question *question)
{
    machine *m;
    TRY(open_target(question, 1, &m));
    machine_free(m);
    return FERRY_OK;
}

static bool price_host_copy(pricing *p, const trace_record *copy, copy_price *price)
{
    host_direction direction = copy->dst == RECORD_HOST ? TO_HOST : FROM_HOST;
    size_t gpu = (size_t)(direction == TO_HOST ? copy->src : copy->dst);
    double gbps = plan_host_gbps(p->m, gpu, direction);
    if (gbps <= 0)
        return false;
    double traced = (double)(copy->end - copy->start) / NS_PER_S;
    /* A pageable copy is limited by the CPU's memcpy, which no faster link speeds up. */
    double least = copy->flags & COPY_PAGEABLE ? traced : fmin(traced, SHORTEST_HOST_COPY);
    *price = (copy_price){fmax((double)copy->bytes / (gbps * 1e9), least), ON_PCIE};
    p->estimated |= p->m->gpus[gpu].host_gbps[direction] <= 0;
    p->with_host++;
    return true;
}

static bool price_gpu_copy(pricing *p, const trace_record *copy, copy_price *price)
{
    size_t src = (size_t)copy->src;
    /* A machine of one GPU can only send the bytes out and take them back. */
    size_t dst = copy->src == copy->dst ? (src + 1) % p->m->gpu_count : (size_t)copy->dst;
    pair_plan chosen = {.route = src == dst ? FERRY_ROUTE_STAGED : p->question->route};
    if (chosen.route == FERRY_ROUTE_AUTO)
        plan_pair(p->m, src, dst, copy->bytes, &chosen);
    else
        chosen.cost = plan_route_cost(p->m, src, dst, chosen.route);
    if (chosen.cost.gbps <= 0)
        return false;
    bool on_fabric = chosen.route == FERRY_ROUTE_PEER &&
                     link_is_fabric(machine_pair_at(p->m, src, dst)->link.kind);
    *price =
        (copy_price){route_cost_seconds(chosen.cost, copy->bytes), on_fabric ? ON_FABRIC : ON_PCIE};
    p->estimated |= !chosen.cost.measured;
    p->between_gpus++;
    return true;
}

static bool price_copy(void *argument, const trace_record *copy, copy_price *price)
{
    pricing *p = argument;
    activity kind = copy_activity(copy);
    if (kind == ACTIVITY_H2H || (kind == ACTIVITY_D2D && !p->question->moves_local))
        return false;
    bool with_host = kind == ACTIVITY_H2D || kind == ACTIVITY_D2H;
    bool priced = copy->bytes &&
                  (with_host ? price_host_copy(p, copy, price) : price_gpu_copy(p, copy, price));
    p->without_rate += !priced;
    return priced;
}

static void describe(const pricing *p, const event_log *log, what_if *result)
{
    const char *title = link_title(p->question->target);
    const char *file = strrchr(p->question->target, '/');
    ferry_route route = p->question->route;
    if (!title)
        title = file ? file + 1 : p->question->target;
    snprintf(result->name, sizeof result->name, "%s%s%s", title, route ? ", " : "",
             route ? route_name(route) : "");
    char unpriced[96] = "";
    if (p->without_rate)
        snprintf(unpriced, sizeof unpriced,
                 " %" PRIu64 " copies without a size or a rate keep their time.", p->without_rate);
    snprintf(result->basis, sizeof result->basis,
             "Replayed with %" PRIu64 " copies between GPUs%s and %" PRIu64
             " to or from the host at %s rates.%s%s",
             p->between_gpus, p->question->moves_local ? " (those within one GPU included)" : "",
             p->with_host,
             p->estimated || link_title(p->question->target) ? "estimated" : "measured", unpriced,
             log->has_nccl ? " NCCL's kernels keep their time, since their bytes are not known."
                           : "");
}

static void note_limits(profile *p)
{
    for (size_t i = 0; i < p->log->process_count; i++)
        if (!p->log->processes[i].knows_order && p->log->processes[i].last)
            profile_note(p, "Only `gpuferry trace` records what waits for what. For other "
                            "timelines the what-if infers it from the pauses, and is rougher.");
    if (p->log->left_out)
        profile_note(p,
                     "The what-if leaves out %" PRIu64 " records with impossible times or from "
                     "processes past the first %d.",
                     p->log->left_out, MAX_LOGGED_PROCESSES);
}

ferry_status what_if_answer(const what_if_question *question, profile *p)
{
    if (!p->log || !p->log->work_count) {
        profile_note(p, "There is no timeline to replay, so no link gets a predicted time: only "
                        "the bound holds. `gpuferry trace` records one.");
        return FERRY_OK;
    }
    if (p->what_if_count == MAX_WHAT_IFS)
        return fail(FERRY_INVALID, "a report holds at most %d what-ifs", MAX_WHAT_IFS);
    machine *m;
    TRY(open_target(question, p->log->gpu_count, &m));
    pricing prices = {.question = question, .m = m};
    what_if *result = &p->what_ifs[p->what_if_count];
    ferry_status status = replay_log(p->log, price_copy, &prices, result);
    machine_free(m);
    if (status != FERRY_OK)
        return status;
    describe(&prices, p->log, result);
    p->what_if_count++;
    note_limits(p);
    return FERRY_OK;
}
