/* Ways in which one rank's call can differ from the others'. */
#ifndef FERRY_TESTS_COLLECTIVES_DISAGREEMENTS_H
#define FERRY_TESTS_COLLECTIVES_DISAGREEMENTS_H

#include "collectives/cases.h"

typedef struct disagreement {
    call_case common, odd;
} disagreement;

#define CALL_OF(kind_, count_, ...)                          \
    {                                                        \
        .kind = CALL_##kind_, .count = (count_), __VA_ARGS__ \
    }
#define OF_FP32 .type = FERRY_TYPE_FP32

/* The odd call never needs more memory than the common one. */
static const disagreement disagreements[] = {
    {CALL_OF(ALL_REDUCE, 100, OF_FP32), CALL_OF(ALL_REDUCE, 99, OF_FP32)},
    {CALL_OF(ALL_REDUCE, 100, OF_FP32), CALL_OF(ALL_REDUCE, 0, OF_FP32)},
    {CALL_OF(ALL_REDUCE, 100, OF_FP32), CALL_OF(ALL_REDUCE, 100, .type = FERRY_TYPE_INT32)},
    {CALL_OF(ALL_REDUCE, 100, OF_FP32), CALL_OF(ALL_REDUCE, 100, OF_FP32, .op = FERRY_MAX)},
    {CALL_OF(ALL_REDUCE, 100, OF_FP32), CALL_OF(BARRIER, 0, OF_FP32)},
    {CALL_OF(ALL_REDUCE, 200000, OF_FP32), CALL_OF(ALL_REDUCE, 100, OF_FP32)},
    {CALL_OF(ALL_REDUCE, 200000, OF_FP32), CALL_OF(ALL_REDUCE, 199999, OF_FP32)},
    {CALL_OF(ALL_REDUCE, 200000, OF_FP32), CALL_OF(BROADCAST, 200000, OF_FP32)},
    {CALL_OF(REDUCE, 200000, OF_FP32), CALL_OF(REDUCE, 200000, OF_FP32, .root = 1)},
    {CALL_OF(REDUCE_SCATTER, 50000, OF_FP32), CALL_OF(SCATTER, 50000, OF_FP32)},
    {CALL_OF(BROADCAST, 100, OF_FP32), CALL_OF(BROADCAST, 100, OF_FP32, .root = 1)},
    {CALL_OF(BROADCAST, 200000, OF_FP32), CALL_OF(BROADCAST, 200000, OF_FP32, .root = 1)},
    {CALL_OF(ALL_GATHER, 100, OF_FP32), CALL_OF(GATHER, 100, OF_FP32)},
    {CALL_OF(ALL_TO_ALL, 100, OF_FP32), CALL_OF(ALL_GATHER, 100, OF_FP32)},
    {CALL_OF(ALL_TO_ALL, 50000, OF_FP32), CALL_OF(ALL_TO_ALL, 10, OF_FP32)},
    {CALL_OF(ALL_GATHER_V, 100, OF_FP32), CALL_OF(ALL_GATHER_V, 98, OF_FP32)},
    {CALL_OF(ALL_TO_ALL_V, 100, OF_FP32), CALL_OF(ALL_TO_ALL_V, 98, OF_FP32)},
};

#undef OF_FP32
#undef CALL_OF

#endif
