/* The part of NCCL's interface that the bench uses, so that it builds without NCCL's header. */
#ifndef FERRY_TOOL_BENCH_RANKS_NCCL_API_H
#define FERRY_TOOL_BENCH_RANKS_NCCL_API_H

#include <stddef.h>

struct ncclComm;
struct CUstream_st;

/* A test checks these against nccl.h, with NCCL's own types in place of the next four. */
#ifndef NCCL_MAJOR
typedef struct ncclUniqueId {
    char internal[128];
} ncclUniqueId;
typedef unsigned ncclResult_t, ncclDataType_t, ncclRedOp_t;
#endif

enum {
    NCCL_API_SUM = 0,
    NCCL_API_INT8 = 0,
    NCCL_API_INT32 = 2,
    NCCL_API_INT64 = 4,
    NCCL_API_FP16 = 6,
    NCCL_API_FP32 = 7,
    NCCL_API_FP64 = 8,
    NCCL_API_BF16 = 9
};

#define NCCL_WHERE struct ncclComm *, struct CUstream_st *

/* Each is named without its "nccl", and gives an ncclResult_t. */
#define NCCL_FUNCTIONS(X)                                                                 \
    X(GetVersion, int *)                                                                  \
    X(GetUniqueId, ncclUniqueId *)                                                        \
    X(CommInitRank, struct ncclComm **, int, ncclUniqueId, int)                           \
    X(CommAbort, struct ncclComm *)                                                       \
    X(GroupStart, void)                                                                   \
    X(GroupEnd, void)                                                                     \
    X(Send, const void *, size_t, ncclDataType_t, int, NCCL_WHERE)                        \
    X(Recv, void *, size_t, ncclDataType_t, int, NCCL_WHERE)                              \
    X(Broadcast, const void *, void *, size_t, ncclDataType_t, int, NCCL_WHERE)           \
    X(Reduce, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, int, NCCL_WHERE) \
    X(AllReduce, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, NCCL_WHERE)   \
    X(AllGather, const void *, void *, size_t, ncclDataType_t, NCCL_WHERE)                \
    X(ReduceScatter, const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, NCCL_WHERE)

#endif
