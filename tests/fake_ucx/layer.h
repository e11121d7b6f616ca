/*
 * A stand-in for UCX's CUDA support and for an RDMA card, in front of the installed libucp. Device
 * memory travels through a host buffer and the real UCX.
 *
 * FAKE_UCX_CARD     `plain`, `peermem` (it registers CUDA memory) or `dmabuf` (it does so only by
 *                   dma-buf). Unset: no card, and the link is TCP.
 * FAKE_UCX_CORRUPT  if set, every message into device memory has a wrong last byte.
 */
#ifndef FAKE_UCX_LAYER_H
#define FAKE_UCX_LAYER_H

#include <dlfcn.h>
#include <stdatomic.h>
#include <stddef.h>

typedef struct fake_ucx_counters {
    atomic_size_t device_bytes; /* sent from or received into device memory */
    atomic_size_t endpoint_prints;
} fake_ucx_counters;

extern fake_ucx_counters fake_ucx_counted;

/* The installed library's function of this name. */
#define REAL(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))

#endif
