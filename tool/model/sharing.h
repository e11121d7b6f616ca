/* How long simultaneous transfers take when they share links. Calls no driver. */
#ifndef FERRY_TOOL_MODEL_SHARING_H
#define FERRY_TOOL_MODEL_SHARING_H

#include "tool/topology/machine.h"

/* In place of a GPU's index: pinned host memory near the GPU at the other end. */
enum { FLOW_HOST = -1 };

typedef struct flow {
    int src;
    int dst;
    size_t bytes;
    ferry_route route; /* FERRY_ROUTE_AUTO: the one that plan_pair() chooses */
} flow;

typedef struct forecast {
    double seconds;       /* until the last transfer ends */
    bool measured;        /* every rate that it rests on is a measurement under this load */
    char bottleneck[128]; /* the link that decides, in words */
} forecast;

/*
 * The transfers start together. Rates measured under the same load replace the model. Fails with
 * FERRY_UNSUPPORTED if the machine gives no basis for the rate of one of them.
 */
ferry_status sharing_predict(const machine *m, const flow *flows, size_t count, forecast *out);

/*
 * A machine for "what if" questions: `gpu_count` GPUs with peer access, each on its own link named
 * "pcie3", "pcie4", "pcie5" (16 lanes) or "nvlink" (H100s on NVSwitches, and PCIe 5 to the host).
 */
ferry_status sharing_named_machine(const char *link, size_t gpu_count, machine **out);

#endif
