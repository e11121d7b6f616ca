/*
 * One stream or queue of the raw driver. Baselines and checks go through lanes, so that neither
 * depends on the library's routes.
 */
#ifndef FERRY_TOOL_BENCH_LANE_H
#define FERRY_TOOL_BENCH_LANE_H

#include <gpuferry.h>

#include "kernel/abi.h"

enum { LANE_EVENTS = 16 };

typedef struct lane lane;

/* One copy between a device buffer and host memory. */
typedef struct leg {
    void *buffer; /* the native pointer or cl_mem */
    size_t offset;
    void *host;
    size_t size;
    bool to_host;
    bool blocking;
    void *after; /* an event of a lane that this one can follow, or NULL */
    void **done; /* one of this lane's events, to signal at the end, or NULL */
} leg;

/* The kernels of bench/kernels/. */
typedef enum lane_kernel {
    LANE_POISON,
    LANE_COMPARE,
    LANE_CELLS,
    LANE_WRITER,
    LANE_READER,
    LANE_KERNELS
} lane_kernel;

typedef struct launch {
    lane_kernel kernel;
    size_t groups; /* of KERNEL_GROUP_SIZE work-items */
    void *dst, *src, *aux;
    kernel_args args;
} launch;

/* The host has only `move` and `finish`. */
typedef struct lane_ops {
    ferry_status (*open)(lane *self, ferry_device *device);
    void (*close)(lane *self);
    ferry_status (*move)(lane *self, const leg *what);
    /* Enqueues `rows` such legs in one call: `pitch` apart in the buffer, packed on the host. */
    ferry_status (*move_rows)(lane *self, const leg *first, size_t rows, size_t pitch);
    /* Signals one of this lane's events after its work so far; makes later work wait for one. */
    ferry_status (*mark)(lane *self, void **event);
    ferry_status (*follow)(lane *self, void *event);
    /* The driver's own copy into this lane's device, waited for. */
    ferry_status (*copy)(lane *self, void *dst, const lane *from, void *src, size_t src_offset,
                         size_t size);
    ferry_status (*await)(lane *self, void *event);
    ferry_status (*finish)(lane *self);
    ferry_status (*load)(lane *self, lane_kernel kernel);
    ferry_status (*launch)(lane *self, const launch *what);
} lane_ops;

struct lane {
    const lane_ops *ops;
    ferry_api api;
    void *context;
    void *device;
    void *queue;
    void *module;
    void *kernels[LANE_KERNELS];
    void *events[LANE_EVENTS]; /* made on first use */
};

extern const lane_ops cuda_lane_ops, opencl_lane_ops;
extern const char *const lane_kernel_names[LANE_KERNELS];

/* A zeroed lane may be closed, and so may one that failed to open. */
ferry_status lane_open(lane *self, ferry_device *device, ferry_api api);
void lane_close(lane *self);

/* Blocking copies. */
ferry_status lane_read(lane *self, void *host, void *buffer, size_t offset, size_t size);
ferry_status lane_write(lane *self, void *buffer, size_t offset, const void *host, size_t size);

/* Loads the kernel if need be. False where the driver will not have it. */
bool lane_has_kernel(lane *self, lane_kernel kernel);

/* Whether one driver knows both lanes' events and buffers. */
bool lanes_can_link(const lane *a, const lane *b);

/* Makes a CUDA lane's context current, for calls that the table lacks. */
ferry_status cuda_lane_enter(const lane *self);

#endif
