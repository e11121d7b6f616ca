#include "base/route_name.h"

#include <string.h>

#include "base/error.h"

static const char *const names[ROUTE_COUNT] = {
    [FERRY_ROUTE_AUTO] = "auto",
    [FERRY_ROUTE_LOCAL] = "local",
    [FERRY_ROUTE_PEER] = "peer",
    [FERRY_ROUTE_STAGED] = "staged",
    [FERRY_ROUTE_ZERO_COPY] = "zero-copy",
    [FERRY_ROUTE_MIGRATE] = "migrate",
    [FERRY_ROUTE_MIGRATE_IMPLICIT] = "migrate-implicit",
};

const char *route_name(ferry_route route)
{
    return (unsigned)route < ROUTE_COUNT ? names[route] : NULL;
}

ferry_status route_from_name(const char *name, ferry_route *route)
{
    for (unsigned i = 0; i < ROUTE_COUNT; i++) {
        if (strcmp(name, names[i]) == 0) {
            *route = (ferry_route)i;
            return FERRY_OK;
        }
    }
    return fail(FERRY_INVALID,
                "no route is named \"%.40s\": the routes are local, peer, staged, zero-copy, "
                "migrate and migrate-implicit",
                name);
}

ferry_status route_check_exclusions(uint32_t routes, const char *what)
{
    if (routes & FERRY_ROUTE_BIT(FERRY_ROUTE_STAGED))
        return fail(FERRY_INVALID, "%s names staged, the route that every pair falls back on",
                    what);
    if (routes >> ROUTE_COUNT || routes & FERRY_ROUTE_BIT(FERRY_ROUTE_AUTO))
        return fail(FERRY_INVALID, "%s has a bit that names no route (0x%x)", what, routes);
    return FERRY_OK;
}
