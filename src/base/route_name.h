/* The routes' names, as users type and read them. */
#ifndef FERRY_BASE_ROUTE_NAME_H
#define FERRY_BASE_ROUTE_NAME_H

#include <gpuferry.h>

enum { ROUTE_COUNT = FERRY_ROUTE_MIGRATE_IMPLICIT + 1 };

/* NULL for a number that names no route. */
const char *route_name(ferry_route route);
ferry_status route_from_name(const char *name, ferry_route *route);

/* Refuses a set that holds `staged`, or a bit that names no route. `what` names the set. */
ferry_status route_check_exclusions(uint32_t routes, const char *what);

#endif
