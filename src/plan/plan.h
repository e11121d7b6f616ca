/* Choosing how to move a message, from what is known of each way. Calls no driver. */
#ifndef FERRY_PLAN_PLAN_H
#define FERRY_PLAN_PLAN_H

#include <gpuferry.h>

#include "base/util.h"

/* A route, or a variant of one with a proof of its own. Without timings, earlier ones win. */
typedef enum protocol_id {
    PROTOCOL_LOCAL,
    PROTOCOL_PEER,
    PROTOCOL_STAGED,           /* one ring that both sides use */
    PROTOCOL_STAGED_TWO_RINGS, /* a ring for each side, and a host copy between them */
    PROTOCOL_COMPRESSED,       /* one ring, with the codec before and after it */
    PROTOCOL_ZERO_COPY,
    PROTOCOL_MIGRATE,
    PROTOCOL_MIGRATE_IMPLICIT,
    PROTOCOL_COUNT
} protocol_id;

ferry_route protocol_route(protocol_id protocol);
const char *protocol_name(protocol_id protocol);
bool protocol_from_name(const char *name, protocol_id *protocol);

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
    double seconds; /* predicted; 0 without timings */
} plan;

/* The fastest candidate without an obstacle. False if there is none. */
bool plan_choose(const candidate candidates[PROTOCOL_COUNT], size_t bytes, plan *out);

#endif
