/* Measures one contiguous copy: ferry_copy() against the baselines. */
#ifndef FERRY_TOOL_BENCH_CONTIGUOUS_H
#define FERRY_TOOL_BENCH_CONTIGUOUS_H

#include "tool/bench/bench_buffers.h"
#include "tool/bench/result.h"

/* The time for one parameter sweep, as a share of the time for the timed rounds. */
#define SWEEP_SHARE 0.15

typedef struct contiguous_spec {
    ferry_copy_options copy;   /* all but streams and the report */
    bool every_route;          /* beside `copy`, force each route that the pair has */
    bool naive_only;           /* leave out the other baselines */
    bool against_uncompressed; /* the same copy without compression is a baseline */
    double seconds;            /* for the timed rounds */
} contiguous_spec;

/*
 * Appends a result for each route measured on the open buffers. Wrong bytes are reported in the
 * result, not as a failure. FERRY_UNSUPPORTED if the pair lacks the route that `spec->copy` forces.
 */
ferry_status contiguous_measure(bench_buffers *on, const contiguous_spec *spec,
                                result_list *results);

#endif
