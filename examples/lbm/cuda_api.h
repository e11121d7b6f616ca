/* The part of CUDA's driver API that lbm uses. A program built with the toolkit includes cuda.h. */
#ifndef LBM_CUDA_API_H
#define LBM_CUDA_API_H

#include <stddef.h>

typedef int CUresult;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUevent_st *CUevent;
typedef struct CUfunc_st *CUfunction;
typedef struct CUmod_st *CUmodule;
typedef struct CUstream_st *CUstream;

enum { CUDA_SUCCESS = 0, CU_STREAM_NON_BLOCKING = 1, CU_EVENT_DISABLE_TIMING = 2 };

/* X(name without "cu", the suffix of the driver's symbol, parameters...) */
/* clang-format off */
#define CUDA_FUNCTIONS(X) \
    X(GetErrorName, "", CUresult, const char **) \
    X(CtxSetCurrent, "", CUcontext) \
    X(ModuleLoadData, "", CUmodule *, const void *) \
    X(ModuleGetFunction, "", CUfunction *, CUmodule, const char *) \
    X(ModuleUnload, "", CUmodule) \
    X(StreamCreate, "", CUstream *, unsigned) \
    X(StreamDestroy, "_v2", CUstream) \
    X(StreamSynchronize, "", CUstream) \
    X(StreamWaitEvent, "", CUstream, CUevent, unsigned) \
    X(EventCreate, "", CUevent *, unsigned) \
    X(EventDestroy, "_v2", CUevent) \
    X(EventRecord, "", CUevent, CUstream) \
    X(MemcpyDtoHAsync, "_v2", void *, CUdeviceptr, size_t, CUstream) \
    X(MemcpyHtoDAsync, "_v2", CUdeviceptr, const void *, size_t, CUstream) \
    X(LaunchKernel, "", CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      unsigned, CUstream, void **, void **)
/* clang-format on */

#endif
