/* The elements that each rank brings to a collective, and their sum. */
#ifndef FERRY_TOOL_BENCH_RANKS_RANK_DATA_H
#define FERRY_TOOL_BENCH_RANKS_RANK_DATA_H

#include <gpuferry.h>

/*
 * Without a sample, the elements are made up. None of their sums is zero or needs rounding, so any
 * order of addition gives the same bits, and their exponents are spread too widely to compress.
 *
 * With a sample of floats, each rank starts at another place in it and wraps round. The sum is then
 * gpuferry's on one node: in rank order, in fp32, rounded once.
 */
typedef struct rank_data {
    ferry_type type;
    int ranks;
    const unsigned char *sample;
    size_t sample_count; /* 0: no sample */
} rank_data;

enum { RANK_DATA_SUM = -1 };

size_t element_width(ferry_type type);

/* Writes `count` elements from index `first` on, of one rank or of RANK_DATA_SUM. */
void rank_data_fill(const rank_data *data, int rank, size_t first, size_t count,
                    unsigned char *out);

#endif
