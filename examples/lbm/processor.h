/* Running the kernels on CUDA, OpenCL or the host: the part that an application has already. */
#ifndef LBM_PROCESSOR_H
#define LBM_PROCESSOR_H

#include <gpuferry.h>

#include "model.h"

#define KERNEL_ID(name) KERNEL_##name,
typedef enum kernel_id { LBM_KERNELS(KERNEL_ID) KERNEL_COUNT } kernel_id;

#define KERNEL_NAME(name) "lbm_" #name,

/* A device with the kernels loaded. */
typedef struct processor {
    const struct processor_ops *ops;
    ferry_device *device;
    void *context, *id, *module, *kernels[KERNEL_COUNT];
} processor;

/* Runs its work in order. The host's has no stream, and runs it during the call. */
typedef struct queue {
    const processor *on;
    ferry_stream stream;
    void *event;
} queue;

typedef struct launch {
    kernel_id kernel;
    void *out, *in; /* from ferry_buffer_native() */
    kernel_args args;
    unsigned planes;
} launch;

typedef struct processor_ops {
    void (*load)(processor *self);
    void (*unload)(processor *self);
    void (*open)(queue *self);
    void (*close)(queue *self);
    void (*run)(queue *self, const launch *call);
    /* Later work on `self` waits for what is on `other` now. Both are of one processor. */
    void (*follow)(queue *self, queue *other);
    void (*finish)(queue *self);
    /* The driver's own copies to and from pageable memory, for the naive exchange. */
    void (*read)(queue *self, void *host, void *buffer, size_t size);
    void (*write)(queue *self, void *buffer, size_t offset, const void *host, size_t size);
} processor_ops;

extern const processor_ops cuda_ops, opencl_ops, host_ops;

/* Runs a step on a small lattice. Some OpenCL compilers get it wrong, such as Mesa 22's. */
bool processor_agrees_with_host(const processor *self);

#endif
