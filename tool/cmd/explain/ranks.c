#include "tool/cmd/explain/ranks.h"

#include "base/text.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/ranks/rank_data.h"
#include "tool/bench/tensor/tensor.h"
#include "tool/cmd/rank_session.h"
#include "tool/report/terminal.h"

static void print_plans(const rank_group *ranks, const size_list *sizes, ferry_type type,
                        const ferry_collective_plan *plans)
{
    rank_group_print(ranks);
    printf("\nall-reduce of %s over %d ranks\n", tensor_type_name(type), ranks->size);
    for (size_t i = 0; i < sizes->count; i++) {
        printf("%9s  %s", text_of_size(sizes->values[i]).text,
               collective_plan_text(&plans[i]).text);
        if (plans[i].seconds > 0)
            printf(", %.1f us", plans[i].seconds * 1e6);
        printf(": %s\n", terminal_safe(plans[i].reason).text);
    }
}

static ferry_status print_json(const rank_group *ranks, const size_list *sizes, ferry_type type,
                               const ferry_collective_plan *plans)
{
    json_t *list = json_array();
    for (size_t i = 0; i < sizes->count; i++) {
        json_t *plan = collective_plan_json(&plans[i]);
        json_put(&plan, "bytes", json_integer((json_int_t)sizes->values[i]));
        json_put(&plan, "dtype", json_string(tensor_type_name(type)));
        json_push(&list, plan);
    }
    return json_print(json_pack("{so so}", "ranks", rank_group_json(ranks), "plans", list));
}

ferry_status explain_all_reduce(rank_group *ranks, const size_list *sizes, ferry_type type,
                                bool json)
{
    ferry_collective_plan plans[SIZE_LIST_CAPACITY];
    for (size_t i = 0; i < sizes->count; i++) {
        plans[i] = (ferry_collective_plan){.size = sizeof *plans};
        size_t count = divide_up(sizes->values[i], element_width(type));
        TRY(from_library(ferry_comm_explain(ranks->comms[0], count, type, NULL, &plans[i])));
    }
    if (ranks->rank == 0 && json)
        return print_json(ranks, sizes, type, plans);
    if (ranks->rank == 0)
        print_plans(ranks, sizes, type, plans);
    return FERRY_OK;
}
