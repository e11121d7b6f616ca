/* Measures a region or a list of blocks: one call and a prepared transfer against the baselines. */
#ifndef FERRY_TOOL_BENCH_NONCONTIGUOUS_H
#define FERRY_TOOL_BENCH_NONCONTIGUOUS_H

#include "tool/bench/bench_layout.h"
#include "tool/bench/contiguous.h"

#define BASELINE_CONTIGUOUS "contiguous"

/*
 * As contiguous_measure(), with two results for each route, which borrow `what`. `on` is open, and
 * as large as the layout's span.
 */
ferry_status noncontiguous_measure(bench_buffers *on, const layout_spec *what,
                                   const contiguous_spec *spec, result_list *results);

#endif
