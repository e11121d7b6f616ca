/* Random elements of each type, and what MPI makes of them. */
#ifndef FERRY_TESTS_COMM_ELEMENTS_H
#define FERRY_TESTS_COMM_ELEMENTS_H

#include <gpuferry/comm.h>

size_t width_of(ferry_type type);

/* For free(). Floats have magnitudes from 0.5 to 2, and integers any bits. */
void *elements_create(ferry_type type, size_t count, uint64_t seed);

/*
 * Reduces `count` of every rank's elements with MPI, the 16-bit types as doubles. Gives the index
 * of the first of `found`'s `checked` elements that is not the result's from `first` on, or
 * `checked`. Float sums, products and averages may differ by what rounding at each step explains.
 */
size_t elements_compare(ferry_type type, ferry_reduction reduction, const void *own, size_t count,
                        const void *found, size_t first, size_t checked);

#endif
