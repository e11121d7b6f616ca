/* Plays a timeline again with other times for its copies, keeping what waits for what. */
#ifndef FERRY_TOOL_PROFILE_WHAT_IF_REPLAY_H
#define FERRY_TOOL_PROFILE_WHAT_IF_REPLAY_H

#include "tool/profile/event_log.h"

/* Each GPU has one link of each kind, which carries one copy at a time in each direction. */
typedef enum link_use { ON_NO_LINK, ON_PCIE, ON_FABRIC, LINK_USE_COUNT } link_use;

typedef struct copy_price {
    double seconds;
    link_use link;
} copy_price;

/* False leaves the copy as it was traced. */
typedef bool copy_pricer(void *argument, const trace_record *copy, copy_price *price);

/* Fills in the two times: from the first GPU work to the last, of the input that takes longest. */
ferry_status replay_log(const event_log *log, copy_pricer *price, void *argument, what_if *result);

#endif
