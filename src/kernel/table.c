#include "kernel/dialect.h"

#define KERNEL_ENTRY(id, entry, module) [KERNEL_##id] = {#entry, MODULE_##module, entry},
const kernel_entry kernel_table[KERNEL_COUNT] = {KERNELS(KERNEL_ENTRY)};
