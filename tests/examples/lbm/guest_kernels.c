/* The solver's kernels for the stand-in driver, which cannot run PTX. */
#include <string.h>

#include "fake_cuda/guest.h"
#include "kernels.h"

#define ADAPT(name)                                                                           \
    static void run_##name(void *out, const void *in, const void *arguments, unsigned planes) \
    {                                                                                         \
        kernel_args args;                                                                     \
        memcpy(&args, arguments, sizeof args);                                                \
        lbm_##name(out, in, args, planes);                                                    \
    }
LBM_KERNELS(ADAPT)

#define ROW(name) {"lbm_" #name, sizeof(kernel_args), run_##name},
const guest_kernel guest_kernels[MAX_GUEST_KERNELS] = {LBM_KERNELS(ROW)};
