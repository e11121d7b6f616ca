/* Calls into libgpuferry, which keeps its last error apart from this program's. */
#ifndef FERRY_TOOL_BENCH_LIBRARY_H
#define FERRY_TOOL_BENCH_LIBRARY_H

#include "base/error.h"

/* Passes on the status of a gpuferry call, and makes its sentence this program's error_text(). */
static inline ferry_status from_library(ferry_status status)
{
    return status == FERRY_OK ? FERRY_OK : fail(status, "%s", ferry_last_error());
}

static inline ferry_status describe_device(ferry_device *device, ferry_device_info *info)
{
    *info = (ferry_device_info){.size = sizeof *info};
    return from_library(ferry_device_describe(device, info));
}

#endif
