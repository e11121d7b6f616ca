/* Element types and reductions, written from the formats' definitions and from comm.h alone. */
#ifndef FERRY_TESTS_COLLECTIVES_REFERENCE_H
#define FERRY_TESTS_COLLECTIVES_REFERENCE_H

#include <gpuferry/comm.h>

enum { REFERENCE_TYPES = 16, REFERENCE_REDUCTIONS = FERRY_PREMULTIPLIED_SUM + 1 };

/* Elements are passed as their bits, with zeros above them. */

const char *reference_name(ferry_type type);
size_t reference_width(ferry_type type);
bool reference_is_float(ferry_type type);
bool reference_allows(ferry_type type, ferry_reduction op);

/* For floats. Encoding rounds to the nearest, and to even on a tie; fp8 saturates. */
double reference_decode(ferry_type type, uint64_t bits);
uint64_t reference_encode(ferry_type type, double value);

/* Combines one element from each rank, in rank order. */
uint64_t reference_reduce(ferry_type type, ferry_reduction op, double factor, const uint64_t *terms,
                          int ranks);

#endif
