/* Choosing how to move a message, from what is known of each way. Calls no driver. */
#ifndef FERRY_PLAN_PLAN_H
#define FERRY_PLAN_PLAN_H

#include <gpuferry.h>

#include "base/util.h"

/* A route, or a variant of one with a proof of its own. Without timings, earlier ones win. */
typedef enum method {
    METHOD_LOCAL,
    METHOD_PEER,
    METHOD_STAGED,           /* one ring that both sides use */
    METHOD_STAGED_TWO_RINGS, /* a ring for each side, and a host copy between them */
    METHOD_COMPRESSED,       /* one ring, with the codec before and after it */
    METHOD_ZERO_COPY,
    METHOD_MIGRATE,
    METHOD_MIGRATE_IMPLICIT,
    METHOD_COUNT
} method;

ferry_route method_route(method way);
const char *method_name(method way);
bool method_from_name(const char *name, method *way);

#define LEAST_CHUNK ((size_t)256)
#define LARGEST_CHUNK (8 * MIB)
/* Unless it is forced, nothing smaller is compressed. */
#define LEAST_COMPRESSED_SIZE (2 * MIB)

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

enum { MOST_SAMPLES = 16 };

/* Samples by rising size. */
typedef struct curve {
    size_t count;
    sample samples[MOST_SAMPLES];
} curve;

/* Latency plus bandwidth, fitted to the two samples nearest `bytes`. Needs one sample at least. */
double curve_seconds(const curve *timings, size_t bytes);

/* The tuning for `bytes`: from the nearest sample, or from the model if `timings` is NULL. */
tuning plan_tuning(method way, const curve *timings, size_t bytes);

typedef struct candidate {
    const char *obstacle; /* why it may not be taken, or NULL */
    const curve *timings; /* or NULL */
    double extra_seconds; /* for work that the timings do not cover */
    double extra_bytes;   /* likewise, as a share of the size */
} candidate;

/* How one side of a region or list gets to or from one run of bytes. */
typedef enum packing {
    PACKING_NONE,    /* it is one run */
    PACKING_DRIVER,  /* the driver's own copies, a rectangle or a run at a time */
    PACKING_KERNEL,  /* a kernel, straight to or from the route's memory */
    PACKING_SCRATCH, /* a kernel in a stage of its own, through device memory */
} packing;

static inline bool plan_can_code(ferry_type type)
{
    return type == FERRY_TYPE_BF16 || type == FERRY_TYPE_FP16 || type == FERRY_TYPE_FP32;
}

/* How much more of this type's bytes is left after coding than of the bf16 that is timed. */
double plan_extra_coded_bytes(ferry_type type);

typedef struct plan {
    method way;
    tuning tuned;
    ferry_type type;
    packing packing[2];
    double seconds; /* predicted; 0 without timings */
} plan;

/* The fastest candidate without an obstacle. False if there is none. */
bool plan_choose(const candidate candidates[METHOD_COUNT], size_t bytes, plan *out);

#endif
