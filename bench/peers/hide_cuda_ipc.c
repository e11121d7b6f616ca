/*
 * Preloaded by nccl_collectives.py, so that NCCL goes through host memory between ranks of one
 * card. NCCL_P2P_DISABLE has no effect there, but NCCL falls back to its SHM transport when it
 * cannot export device memory. This library makes that export fail.
 *
 * NCCL's CUDA runtime finds cuGetProcAddress with dlsym, and every other driver call with that.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { NOT_SUPPORTED = 801, FIRST_WITH_STATUS = 12000 };

typedef void *symbol_finder(void *library, const char *name);
typedef int call_finder(const char *name, void **call, int version, uint64_t flags, void *status);

static call_finder *drivers_finder;

static int refuse_export(void)
{
    return NOT_SUPPORTED;
}

static int find_call(const char *name, void **call, int version, uint64_t flags, void *status)
{
    int result = drivers_finder(name, call, version, flags, status);
    if (result != 0)
        return result;
    if (strcmp(name, "cuIpcGetMemHandle") == 0)
        *call = __extension__(void *) refuse_export;
    else if (strcmp(name, "cuGetProcAddress") == 0 && version >= FIRST_WITH_STATUS)
        *call = __extension__(void *) find_call;
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) void *dlsym(void *library, const char *name)
{
    symbol_finder *libcs = __extension__(symbol_finder *) dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    void *found = libcs(library, name);
    if (found && strcmp(name, "cuGetProcAddress_v2") == 0) {
        drivers_finder = __extension__(call_finder *) found;
        return __extension__(void *) find_call;
    }
    return found;
}
