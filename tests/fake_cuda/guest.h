/* A program's own kernels, as host builds in the library that FAKE_CUDA_KERNELS names. */
#ifndef FAKE_CUDA_GUEST_H
#define FAKE_CUDA_GUEST_H

#include <stddef.h>

/* Its parameters are two device pointers and a struct. One call does the work of the whole grid. */
typedef struct guest_kernel {
    const char *name;
    size_t struct_size;
    void (*run)(void *out, const void *in, const void *arguments, unsigned grid_y);
} guest_kernel;

enum { MAX_GUEST_KERNELS = 16 };

/* The library defines it. Unused entries are zero. */
extern const guest_kernel guest_kernels[MAX_GUEST_KERNELS];

#endif
