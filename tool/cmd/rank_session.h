/* What the commands that work between ranks have in common. */
#ifndef FERRY_TOOL_CMD_RANK_SESSION_H
#define FERRY_TOOL_CMD_RANK_SESSION_H

#include "tool/bench/ranks/rank_group.h"
#include "tool/cmd/command.h"
#include "tool/report/json.h"

/* These replace bench_command and doctor_command when launched_as_rank(). */
extern const command ranks_bench_command;
extern const command ranks_doctor_command;

/* Whether bench's arguments have --ops, which takes ranks_bench_command without a launcher too. */
bool asks_for_ops(int argc, char **argv);

#define DEVICE_OPTION_HELP "devices for a node's ranks, taken in turn (default: its GPUs)"
#define TRANSPORT_OPTION_HELP "auto (default), ipc, shm or net, wherever a pair has it"

option_reader option_transport; /* ferry_transport */

/*
 * Runs `body` on every rank. Rank 0 alone reports a failure and exits with its code, since a
 * launcher that sees another rank fail may end rank 0 before it has spoken.
 */
ferry_status with_rank_group(invocation *call, const rank_group_spec *spec,
                             ferry_status (*body)(rank_group *, invocation *));

/* Why the rates between these ranks are no multi-GPU measurement; NULL if they are one. */
const char *rank_group_caveat(const rank_group *ranks);

void rank_group_print(const rank_group *ranks);
json_t *rank_group_json(const rank_group *ranks);

typedef struct plan_text {
    char text[96];
} plan_text;

/* Such as "two-shot through host memory, compressed". */
plan_text collective_plan_text(const ferry_collective_plan *plan);
json_t *collective_plan_json(const ferry_collective_plan *plan);

#endif
