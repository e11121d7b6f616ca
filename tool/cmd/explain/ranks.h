/* gpuferry explain --ranks: the algorithm and the memory that an enqueued all-reduce takes. */
#ifndef FERRY_TOOL_CMD_EXPLAIN_RANKS_H
#define FERRY_TOOL_CMD_EXPLAIN_RANKS_H

#include "tool/bench/ranks/rank_group.h"
#include "tool/cmd/options.h"

/* Every process calls it, and that of rank 0 prints. */
ferry_status explain_all_reduce(rank_group *ranks, const size_list *sizes, ferry_type type,
                                bool json);

#endif
