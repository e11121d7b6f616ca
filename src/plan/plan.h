/* Choosing how to move a message, from what is known of each protocol. Calls no driver. */
#ifndef FERRY_PLAN_PLAN_H
#define FERRY_PLAN_PLAN_H

#include <gpuferry.h>

#include "base/util.h"
#include "plan/protocol.h"

#define MIN_CHUNK ((size_t)256)
#define MAX_CHUNK (8 * MIB)
/* Unless it is forced, nothing smaller is compressed. */
#define MIN_COMPRESSED_SIZE (2 * MIB)

typedef struct tuning {
    size_t chunk;
    size_t tile; /* zero-copy: bytes published by each flag; 0 orders the kernels by events */
} tuning;

/* The best time seen for a size, and the tuning that gave it. */
typedef struct sample {
    size_t bytes;
    double seconds;
    tuning tuned;
} sample;

enum { MAX_SAMPLES = 16 };

/* Samples by rising size. */
typedef struct curve {
    size_t count;
    sample samples[MAX_SAMPLES];
} curve;

/* Latency plus bandwidth, fitted to the two samples nearest `bytes`. Needs one sample at least. */
double curve_seconds(const curve *timings, size_t bytes);

/* The tuning for `bytes`: from the nearest sample, or from the model if `timings` is NULL. */
tuning plan_tuning(protocol_id protocol, const curve *timings, size_t bytes);

typedef struct candidate {
    const char *obstacle; /* why it may not be taken, or NULL */
    const curve *timings; /* or NULL */
    double extra_seconds; /* for work that the timings do not cover */
    double extra_bytes;   /* likewise, as a share of the size */
} candidate;

/* The predicted time; 0 without timings. */
double candidate_seconds(const candidate *each, size_t bytes);

/* How one side of a region or list gets to or from one run of bytes. */
typedef enum packing {
    PACKING_NONE,    /* it is one run */
    PACKING_DRIVER,  /* the driver's own copies, a rectangle or a run at a time */
    PACKING_KERNEL,  /* a kernel, straight to or from the route's memory */
    PACKING_SCRATCH, /* a kernel in a stage of its own, through device memory */
} packing;

static inline bool plan_can_compress(ferry_type type)
{
    return type == FERRY_TYPE_BF16 || type == FERRY_TYPE_FP16 || type == FERRY_TYPE_FP32;
}

/* How much more of this type's bytes is left after coding than of the bf16 that is timed. */
double plan_extra_coded_bytes(ferry_type type);

typedef struct plan {
    protocol_id protocol;
    tuning tuned;
    ferry_type type;
    packing packing[2];
    double seconds;      /* predicted; 0 without timings */
    struct pair *pair;   /* whose timings chose it; NULL if no timings did */
    bool orders_streams; /* so the call must not wait for the host's part in the copy */
    bool forced;         /* the caller accepts no other route */
} plan;

static inline const protocol_traits *plan_traits(const plan *chosen)
{
    return &protocol_table[chosen->protocol];
}

/* The driver's own copy of a whole range, which needs no proof and no ring. */
static inline plan plan_single_copy(size_t bytes)
{
    return (plan){.protocol = PROTOCOL_LOCAL, .tuned.chunk = bytes};
}

/* The fastest candidate without an obstacle. False if there is none. */
bool plan_choose(const candidate candidates[PROTOCOL_COUNT], size_t bytes, plan *out);

#endif
