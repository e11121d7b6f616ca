/* Measures a region or a list of blocks: one call and a prepared transfer against the baselines. */
#ifndef FERRY_TOOL_BENCH_SHAPED_H
#define FERRY_TOOL_BENCH_SHAPED_H

#include "tool/bench/contiguous.h"
#include "tool/bench/shape.h"

#define BASELINE_CONTIGUOUS "contiguous"

/*
 * As contiguous_measure(), with two results for each route, which borrow `what`. `on` is open, and
 * as large as the shape's span.
 */
ferry_status shaped_measure(course *on, const shape_spec *what, const contiguous_spec *spec,
                            result_list *results);

#endif
