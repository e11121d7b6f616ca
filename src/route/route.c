#include "route/route.h"

#include "route/packing.h"

const route *route_of(method way)
{
    static const route *const routes[METHOD_COUNT] = {
        [METHOD_LOCAL] = &local_route,
        [METHOD_PEER] = &peer_route,
        [METHOD_STAGED] = &staged_route,
        [METHOD_STAGED_TWO_RINGS] = &two_rings_route,
        [METHOD_COMPRESSED] = &compressed_route,
        [METHOD_ZERO_COPY] = &zero_copy_route,
        [METHOD_MIGRATE] = &migrate_route,
        [METHOD_MIGRATE_IMPLICIT] = &migrate_implicit_route,
    };
    return routes[way];
}

bool route_needs_proof(method way, const allocation *dst, const allocation *src)
{
    const route *taken = route_of(way);
    return !taken->is_plain || !taken->is_plain(dst, src);
}

ferry_status route_open(method way, const allocation *dst, const allocation *src)
{
    const route *taken = route_of(way);
    return taken->open ? taken->open(dst, src) : FERRY_OK;
}

void route_build(transfer *t)
{
    packing_add_gather(t);
    route_of(t->chosen.way)->build(t);
    packing_add_scatter(t);
}
