/* From a pair of buffers to a plan: which protocols are possible, which are proven, and which is
 * fastest. */
#ifndef FERRY_SELECT_SELECT_H
#define FERRY_SELECT_SELECT_H

#include "engine/context.h"
#include "layout/copy_desc.h"
#include "probe/pairs.h"

typedef struct candidate_set {
    ferry_context *context;
    const copy_desc *desc;
    /*
     * What the route copies between. A packed side counts as scratch memory, whatever its buffer's
     * kind.
     */
    allocation dst, src;
    pair *which;
    const pair_record *known;
    uint32_t uses;     /* a bit for each protocol_use that suits the copy */
    bool untimed;      /* a proven protocol lacks its timings, which were disturbed */
    uint32_t possible; /* PROTOCOL_BITs that the pair has and the settings allow */
    uint32_t unproven; /* those of them that need a proof and have had none */
    candidate candidates[PROTOCOL_COUNT];
} candidate_set;

/* Why the settings or the two devices rule the protocol out, or NULL. */
const char *machine_obstacle(const ferry_context *context, protocol_id protocol,
                             const allocation *dst, const allocation *src);

/* Lists the protocols with what is known of each now. Starts no proof. */
ferry_status list_candidates(ferry_context *context, const copy_desc *desc,
                             const ferry_copy_options *options, candidate_set *out);

/* The best of the candidates, or a failure that says why there is none. */
ferry_status plan_from_candidates(const candidate_set *found, const ferry_copy_options *options,
                                  plan *out);

typedef enum proof_wait { WAIT_IF_FORCED, WAIT_FOR_PROOFS } proof_wait;

/* Lists the candidates, starts the proofs that are missing, picks the best, and opens its route. */
ferry_status choose_plan(ferry_context *context, const copy_desc *desc,
                         const ferry_copy_options *options, proof_wait waiting, plan *out);

/* Proves and times every protocol that the pair has, and waits. `flags` are FERRY_PROVE_* bits. */
ferry_status prove_pair(ferry_context *context, const allocation *dst, const allocation *src,
                        uint32_t flags);

#endif
