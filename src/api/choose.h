/* From a pair of buffers to a plan: which ways are open, which are proven, and which is fastest. */
#ifndef FERRY_API_CHOOSE_H
#define FERRY_API_CHOOSE_H

#include "api/handles.h"
#include "engine/transfer.h"

typedef struct survey {
    ferry_context *context;
    const job *work;
    /* What the route copies between. A packed side is scratch memory, whatever the buffer's kind.
     */
    allocation dst, src;
    pair *which;
    const pair_record *known;
    uint32_t possible; /* METHOD_BITs that the pair has and the settings allow */
    uint32_t unproven; /* those of them that need a proof and have had none */
    candidate candidates[METHOD_COUNT];
} survey;

/* `field` names it in the sentence. */
ferry_status check_stream(const ferry_stream *stream, const char *field);

/* Reads and checks a caller's copy options. */
ferry_status read_copy_options(const ferry_copy_options *given, ferry_copy_options *known);

/* What is known now. Starts nothing. */
ferry_status survey_pair(ferry_context *context, const job *work, const ferry_copy_options *options,
                         survey *out);

/* The best way among the survey's, or a failure that says why there is none. */
ferry_status survey_plan(const survey *found, const ferry_copy_options *options, plan *out);

typedef enum patience { WAIT_IF_FORCED, WAIT_FOR_PROOFS } patience;

/* Also starts the proofs that are missing, and opens the route. */
ferry_status choose_plan(ferry_context *context, const job *work, const ferry_copy_options *options,
                         patience waiting, plan *out);

#endif
