/* Order statistics of timings. Both functions sort the values in place, and need at least one. */
#ifndef FERRY_BASE_STATS_H
#define FERRY_BASE_STATS_H

#include <stddef.h>

/* The value that a share `q` of the others lies below. */
double quantile(double *values, size_t count, double q);

/* Of an even number of values, the mean of the middle two. */
double median(double *values, size_t count);

#endif
