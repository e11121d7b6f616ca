/* Choosing the algorithm of an enqueued collective. Calls no driver. */
#ifndef FERRY_PLAN_COLLECTIVE_PLAN_H
#define FERRY_PLAN_COLLECTIVE_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum window_algorithm {
    ALGORITHM_LOW_LATENCY, /* one-shot, with a flag in every 8 bytes, and so no fence */
    ALGORITHM_ONE_SHOT,    /* every rank reads all that it needs from every other */
    ALGORITHM_TWO_SHOT,    /* reduce-scatter, then all-gather */
    ALGORITHM_CPU_SUM,     /* two-shot, with the parts reduced where they lie, in host memory */
    ALGORITHM_GATED,       /* one-shot, in kernels that never wait */
    ALGORITHM_COUNT
} window_algorithm;

const char *algorithm_name(window_algorithm algorithm);

/* The ranks' link to their window: the worst that any of them has timed. */
typedef struct window_link {
    double latency;    /* seconds for a flag to be raised and seen */
    double rate;       /* bytes a second each way, for one card */
    double codec_rate; /* payload bytes a second that every rank's codec is known to reach; or 0 */
    double cpu_sum_rate; /* bytes of terms a second that every rank's threads can sum; or 0 */
    uint32_t ranks;
    uint32_t sharers; /* the most ranks on one card, which share its link */
    uint32_t groups;  /* that every rank can keep resident at once, which spinning ones must be */
    bool crowded;     /* some card cannot keep a group resident for each message of an all-to-all */
    bool gated;       /* some rank's kernels must not spin */
    bool takes_turns; /* processes share a card */
    bool peer_memory; /* the outboxes are on the GPUs, so posting does not cross the link */
    bool forces_cpu_sum;
} window_link;

typedef struct collective_shape {
    size_t part;      /* bytes that a rank has for one other */
    bool input_parts; /* it has different ones for each */
    bool all_collect; /* every rank collects from every other */
    bool may_split;   /* a reduction of whole inputs, which two-shot can share out */
    bool cpu_can_sum; /* and its type and operation are among the CPU's */
    bool may_compress, must_compress;
} collective_shape;

typedef struct collective_plan {
    window_algorithm algorithm;
    bool compresses;
    uint32_t lag;       /* MODE_ALL_LAG, MODE_ODD_LAG or 0 */
    size_t part, piece; /* as the kernel takes them */
    uint32_t groups;
    uint32_t pause;                  /* clock cycles before a short call first polls */
    uint32_t stagger;                /* and by which each group starts after the one before */
    double seconds[ALGORITHM_COUNT]; /* predicted; 0 for one that cannot run the call */
} collective_plan;

/* The same on every rank, since the link is agreed and the shape follows from the call. */
collective_plan plan_collective(const window_link *link, const collective_shape *shape);

/* For a call that the host gates. False if it does not fit in one round. */
bool plan_host_gated(uint32_t ranks, size_t part, collective_plan *out);

#endif
