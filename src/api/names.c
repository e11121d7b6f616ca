/* The public names of things. */
#include "api/arguments.h"
#include "base/route_name.h"
#include "base/version.h"
#include "probe/record.h"

const char *ferry_last_error(void)
{
    return error_text();
}

const char *ferry_status_name(ferry_status status)
{
    static const char *const names[] = {"ok",        "invalid",      "not-found", "unsupported",
                                        "no-memory", "driver-error", "timeout",   "broken-route",
                                        "forked",    "system-error", "bad-file",  "rank-failed"};
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown";
}

const char *ferry_version(void)
{
    return VERSION_TEXT;
}

const char *ferry_route_name(ferry_route route)
{
    return route_name(route);
}

ferry_status ferry_route_find(const char *name, ferry_route *route)
{
    TRY(check_given(name, "the route's name"));
    TRY(check_given(route, "the place for the route"));
    return route_from_name(name, route);
}

const char *ferry_verdict_name(ferry_verdict verdict)
{
    return verdict_name(verdict);
}
