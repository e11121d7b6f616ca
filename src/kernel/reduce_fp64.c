/* A module of its own, so that it fails to load on an OpenCL device without doubles. */
#ifndef __OPENCL_VERSION__
#include "kernel/reduce.h"
#endif

#ifndef HAS_DOUBLES
#error "the device has no double precision"
#endif

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
KERNEL(ferry_reduce_fp64)
{
    REDUCE_GROUP(ELEMENT_FP64);
}
