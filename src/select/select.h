/* From a pair of buffers to a plan: which ways are open, which are proven, and which is fastest. */
#ifndef FERRY_SELECT_SELECT_H
#define FERRY_SELECT_SELECT_H

#include "engine/handle.h"
#include "engine/transfer.h"

typedef struct candidate_set {
    ferry_context *context;
    const copy_desc *desc;
    /* What the route copies between. A packed side is scratch memory, whatever the buffer's kind.
     */
    allocation dst, src;
    pair *which;
    const pair_record *known;
    uint32_t possible; /* PROTOCOL_BITs that the pair has and the settings allow */
    uint32_t unproven; /* those of them that need a proof and have had none */
    candidate candidates[PROTOCOL_COUNT];
} candidate_set;

/* `field` names it in the sentence. */
ferry_status check_stream(const ferry_stream *stream, const char *field);

/* Reads and checks a caller's copy options. */
ferry_status read_copy_options(const ferry_copy_options *given, ferry_copy_options *known);

/* What is known now. Starts nothing. */
ferry_status list_candidates(ferry_context *context, const copy_desc *desc,
                             const ferry_copy_options *options, candidate_set *out);

/* The best way among the survey's, or a failure that says why there is none. */
ferry_status plan_from_candidates(const candidate_set *found, const ferry_copy_options *options,
                                  plan *out);

typedef enum proof_wait { WAIT_IF_FORCED, WAIT_FOR_PROOFS } proof_wait;

/* Also starts the proofs that are missing, and opens the route. */
ferry_status choose_plan(ferry_context *context, const copy_desc *desc,
                         const ferry_copy_options *options, proof_wait waiting, plan *out);

#endif
