/* A device as the bench sees it. Its lanes and kernels serve every pair that it is part of. */
#ifndef FERRY_TOOL_BENCH_STATION_H
#define FERRY_TOOL_BENCH_STATION_H

#include "tool/bench/lane.h"

typedef struct station {
    ferry_context *context;
    ferry_device *device;
    ferry_device_info info;
    lane out;   /* baselines leave by one lane */
    lane in;    /* and enter by another, as they must between two cards */
    lane check; /* kept apart, so that checking warms no contender's lane */
} station;

/* Close it even after a failure. */
ferry_status station_open(station *self, ferry_context *context, ferry_device *device);
void station_close(station *self);

static inline bool station_is_host(const station *self)
{
    return self->info.api == FERRY_API_HOST;
}

#endif
