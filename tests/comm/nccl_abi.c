/* Compiles only if the bench's declarations agree with nccl.h. */
#include <nccl.h>

#include "tool/bench/ranks/nccl_api.h"

#define CHECK_PROTOTYPE(name, ...) \
    _Static_assert(_Generic(&nccl##name, ncclResult_t(*)(__VA_ARGS__) : 1, default : 0), #name);
NCCL_FUNCTIONS(CHECK_PROTOTYPE)

#define CHECK_VALUE(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #theirs)
CHECK_VALUE(0, ncclSuccess);
CHECK_VALUE(128, sizeof(ncclUniqueId));
CHECK_VALUE(sizeof(unsigned), sizeof(ncclDataType_t));
CHECK_VALUE(NCCL_API_SUM, ncclSum);
CHECK_VALUE(NCCL_API_INT8, ncclInt8);
CHECK_VALUE(NCCL_API_INT32, ncclInt32);
CHECK_VALUE(NCCL_API_INT64, ncclInt64);
CHECK_VALUE(NCCL_API_FP16, ncclFloat16);
CHECK_VALUE(NCCL_API_FP32, ncclFloat32);
CHECK_VALUE(NCCL_API_FP64, ncclFloat64);
CHECK_VALUE(NCCL_API_BF16, ncclBfloat16);
