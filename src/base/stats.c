#include "base/stats.h"

#include <stdlib.h>

#include "base/util.h"

static int by_value(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

double quantile(double *values, size_t count, double q)
{
    qsort(values, count, sizeof *values, by_value);
    return values[min_size((size_t)(q * (double)count), count - 1)];
}

double median(double *values, size_t count)
{
    double upper = quantile(values, count, 0.5);
    return (values[(count - 1) / 2] + upper) / 2;
}
