/* The time that a traced run would take on another link or machine. */
#ifndef FERRY_TOOL_PROFILE_WHAT_IF_H
#define FERRY_TOOL_PROFILE_WHAT_IF_H

#include "tool/profile/event_log.h"

typedef struct what_if_question {
    const char *target; /* "pcie3", "pcie4", "pcie5", "nvlink", or a file that `topo` reads */
    bool moves_local;   /* copies within one GPU count as copies to another */
    ferry_route route;  /* between GPUs; FERRY_ROUTE_AUTO: the planner's choice */
} what_if_question;

/* Refuses a target that cannot be had, so that a user learns it before a long run. */
ferry_status what_if_check(const what_if_question *question);

/* Replays `p->log` and adds the answer to `p`; or a note, if the inputs have no timeline. */
ferry_status what_if_answer(const what_if_question *question, profile *p);

#endif
