/* Putting the planner's choice into words. */
#ifndef FERRY_SELECT_EXPLAIN_H
#define FERRY_SELECT_EXPLAIN_H

#include "select/select.h"

/* Fills in `out` for the route that it names. `chosen` is the plan that the copy would take. */
void explain_route(const candidate_set *s, const ferry_copy_options *options, const plan *chosen,
                   ferry_explanation *out);

#endif
