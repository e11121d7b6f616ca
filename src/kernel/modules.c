#include "kernel/kernels.h"

/* The build embeds these. */
#define DECLARE_CODE(id, stem) extern const char stem##_ptx[], stem##_opencl_c[];
KERNEL_MODULES(DECLARE_CODE)

#define MODULE_ENTRY(id, stem) [MODULE_##id] = {stem##_ptx, stem##_opencl_c},
const kernel_module kernel_modules[MODULE_COUNT] = {KERNEL_MODULES(MODULE_ENTRY)};
