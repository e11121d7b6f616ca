/* It makes cuda.h declare every version of a function under the name that the driver exports. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include "backend/cuda_abi.h"

const abi_fact toolkit_facts[] = {ABI_FACTS{NULL, 0}};

#define PROTOTYPE_FACT(member, symbol, ...) \
    {#symbol, __builtin_types_compatible_p(__typeof__(symbol), CUresult(__VA_ARGS__))},
const abi_fact toolkit_prototypes[] = {CUDA_FUNCTIONS(PROTOTYPE_FACT){NULL, 0}};
