/* From a pair of buffers to a plan: which ways are open, which are proven, and which is fastest. */
#ifndef FERRY_API_CHOOSE_H
#define FERRY_API_CHOOSE_H

#include "api/handles.h"
#include "engine/transfer.h"

typedef struct survey {
    ferry_context *context;
    const allocation *dst, *src;
    pair *which;
    const pair_record *known;
    uint32_t possible; /* METHOD_BITs that the pair has and the settings allow */
    uint32_t unproven; /* those of them that need a proof and have had none */
    candidate candidates[METHOD_COUNT];
} survey;

/* Reads and checks a caller's copy options. */
ferry_status read_copy_options(const ferry_copy_options *given, ferry_copy_options *known);

/* What is known now. Starts nothing. */
ferry_status survey_pair(ferry_context *context, const allocation *dst, const allocation *src,
                         const ferry_copy_options *options, survey *out);

/* The best way among the survey's, or a failure that says why there is none. */
ferry_status survey_plan(const survey *found, size_t size, const ferry_copy_options *options,
                         plan *out);

/* Also starts the proofs that are missing, waits for a forced route's, and opens the route. */
ferry_status choose_plan(ferry_context *context, const job *work, const ferry_copy_options *options,
                         plan *out);

#endif
