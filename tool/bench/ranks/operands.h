/* The buffers of one collective on this process's ranks, and checkers for their destinations. */
#ifndef FERRY_TOOL_BENCH_RANKS_OPERANDS_H
#define FERRY_TOOL_BENCH_RANKS_OPERANDS_H

#include "tool/bench/checker.h"
#include "tool/bench/ranks/collective.h"

typedef struct rank_operands {
    ferry_buffer *src, *dst;
    unsigned char *expected; /* NULL if the checker borrows the first rank's */
    checker checker;
} rank_operands;

typedef struct operands {
    size_t count; /* as the call takes it */
    size_t src_count, dst_count;
    rank_operands own[MAX_OWN_RANKS];
} operands;

/* `size` is as in collective_spec. Close them even after a failure; zeroed ones may be closed. */
ferry_status operands_open(operands *self, rank_group *ranks, collective_op op, size_t size,
                           const rank_data *data);
void operands_close(operands *self);

#endif
