/* What is known of a pair's routes, and which pair that is. */
#ifndef FERRY_PROBE_RECORD_H
#define FERRY_PROBE_RECORD_H

#include <gpuferry/explain.h>

#include "backend/backend.h"
#include "plan/plan.h"

/* A proof holds for one direction between two devices, and one kind of memory on each. */
typedef struct pair_key {
    const device *dst, *src;
    ferry_memory dst_kind, src_kind;
    /* The buffers are in two contexts, though the devices' default contexts are one. */
    bool apart;
} pair_key;

enum { DETAIL_SIZE = 256 };

typedef struct proof_result {
    ferry_verdict result;
    char detail[DETAIL_SIZE]; /* a clause that says why, unless the result is ok */
    curve timings;
} proof_result;

typedef struct pair_record {
    proof_result protocols[PROTOCOL_COUNT];
} pair_record;

static inline bool verdict_is_fault(ferry_verdict result)
{
    return result >= FERRY_VERDICT_CORRUPT;
}

/* Receives each result as soon as it is known. */
typedef void result_sink(void *argument, protocol_id protocol, const proof_result *found);

const char *verdict_name(ferry_verdict result);

typedef struct device_identity {
    char text[256];
} device_identity;

/* The same in every process that sees the device, whatever number it has there. */
device_identity identity_of(const device *which);

/* For files and pipes. Reading checks every value, and gives false on anything amiss. */
struct json_t *result_to_json(const proof_result *found);
bool result_from_json(const struct json_t *object, proof_result *out);

#endif
