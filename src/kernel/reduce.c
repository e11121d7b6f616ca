#ifndef __OPENCL_VERSION__
#include "kernel/reduce.h"
#endif

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
KERNEL(ferry_reduce_any)
{
    u32 type = (u32)args.word[REDUCE_TYPE];
    if (type == ELEMENT_BF16)
        REDUCE_GROUP(ELEMENT_BF16);
    else if (type == ELEMENT_FP32)
        REDUCE_GROUP(ELEMENT_FP32);
    else
        REDUCE_GROUP(type);
}
