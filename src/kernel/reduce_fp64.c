/* A module of its own, since not every OpenCL device has doubles. */
#ifdef __OPENCL_VERSION__
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#else
#error "the device has no double precision"
#endif
#else
#include "kernel/dialect.h"

#include "kernel/reduce.h"
#endif

HELPER double combine_fp64(double a, double b, u32 operation, u32 divisor)
{
    double result = COMBINE(a, b, operation);
    return divisor > 1 ? result / (double)divisor : result;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
KERNEL(ferry_reduce_fp64)
{
    REDUCE_EACH(double, combine_fp64);
}
