#include "tool/cmd/rank_session.h"

#include <string.h>

#include "base/error.h"
#include "tool/report/device_text.h"
#include "tool/report/terminal.h"

ferry_status option_transport(const char *text, void *field)
{
    for (ferry_transport each = FERRY_TRANSPORT_AUTO; each <= FERRY_TRANSPORT_NET; each++) {
        if (strcmp(text, ferry_transport_name(each)) == 0) {
            *(ferry_transport *)field = each;
            return FERRY_OK;
        }
    }
    return fail(FERRY_INVALID, "\"%s\" is none of auto, ipc, shm and net", text);
}

ferry_status with_rank_group(invocation *call, const rank_group_spec *spec,
                             ferry_status (*body)(rank_group *, invocation *))
{
    rank_group ranks;
    ferry_status status = rank_group_open(&ranks, spec);
    if (status == FERRY_OK)
        status = body(&ranks, call);
    fflush(stdout);
    status = rank_group_close(&ranks, status);
    if (ranks.rank == 0 || (status != FERRY_OK && !ranks.failed))
        return status;
    call->exit_code = 0;
    return FERRY_OK;
}

const char *rank_group_caveat(const rank_group *ranks)
{
    if (rank_group_shares_cards(ranks))
        return "Ranks share a card, so these figures are no multi-GPU measurement.";
    for (int rank = 0; rank < ranks->size; rank++) {
        ferry_device_info info = member_info(&ranks->members[rank]);
        if (info.api == FERRY_API_HOST || device_caveat(&info))
            return "Some ranks have no GPU, so these figures are no multi-GPU measurement.";
    }
    return NULL;
}

void rank_group_print(const rank_group *ranks)
{
    for (int rank = 0; rank < ranks->size; rank++) {
        const member *each = &ranks->members[rank];
        ferry_device_info info = member_info(each);
        printf("rank %-4d node %u (%s)  %-9s %s", rank, each->node, terminal_safe(each->host).text,
               each->name, terminal_safe(each->model).text);
        if (device_caveat(&info))
            printf(" [%s]", device_caveat(&info));
        putchar('\n');
    }
    if (rank_group_caveat(ranks))
        puts(rank_group_caveat(ranks));
    fflush(stdout);
}

json_t *rank_group_json(const rank_group *ranks)
{
    json_t *list = json_array();
    for (int rank = 0; rank < ranks->size; rank++) {
        const member *each = &ranks->members[rank];
        ferry_device_info info = member_info(each);
        json_push(&list,
                  json_pack("{si si so ss so so so ss ss?}", "rank", rank, "node", (int)each->node,
                            "host", json_untrusted(each->host), "name", each->name, "model",
                            json_untrusted(each->model), "pci", json_untrusted(each->pci), "uuid",
                            json_untrusted(each->uuid), "kind", device_kind_name(&info), "caveat",
                            device_caveat(&info)));
    }
    return list;
}

plan_text collective_plan_text(const ferry_collective_plan *plan)
{
    plan_text made;
    const char *memory = plan->peer_memory ? " through peer memory" : " through host memory";
    snprintf(made.text, sizeof made.text, "%s%s%s", plan->algorithm, plan->enqueues ? memory : "",
             plan->compressed ? ", compressed" : "");
    return made;
}

json_t *collective_plan_json(const ferry_collective_plan *plan)
{
    return json_pack("{ss sb sb sb so so}", "algorithm", plan->algorithm, "enqueues",
                     plan->enqueues, "peer_memory", plan->peer_memory, "compressed",
                     plan->compressed, "predicted_us",
                     plan->seconds > 0 ? json_real(plan->seconds * 1e6) : json_null(), "why",
                     json_untrusted(plan->reason));
}
