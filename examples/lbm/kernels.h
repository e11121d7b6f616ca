/*
 * D3Q19 with the single-relaxation-time (BGK) collision, written once for CUDA, OpenCL C and C.
 * Populations are stored less their weights, which keeps fp32's digits for the flow itself.
 */
#ifndef LBM_KERNELS_H
#define LBM_KERNELS_H

#if defined(__OPENCL_VERSION__)

#define HELPER static inline
#define GLOBAL __global
#define ENTRY(name)                                                                           \
    __kernel void lbm_##name(__global float *restrict out, __global const float *restrict in, \
                             kernel_args a)                                                   \
    {                                                                                         \
        if (get_global_id(0) < a.columns * a.rows)                                            \
            name(out, in, a, get_global_id(0), get_global_id(1));                             \
    }

#elif defined(__CUDACC__) || defined(__CUDA__)

#include "model.h"

#ifdef __NVCC__
#define CELL (blockIdx.x * blockDim.x + threadIdx.x)
#define PLANE blockIdx.y
#else /* clang, without the toolkit's headers */
#define CELL \
    (__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x())
#define PLANE __nvvm_read_ptx_sreg_ctaid_y()
#endif
typedef unsigned long size_t;
#define HELPER static inline __attribute__((device, always_inline))
#define GLOBAL
#define ENTRY(name)                                                                               \
    extern "C" __attribute__((global)) void lbm_##name(float *__restrict out,                     \
                                                       const float *__restrict in, kernel_args a) \
    {                                                                                             \
        unsigned cell = CELL;                                                                     \
        if (cell < a.columns * a.rows)                                                            \
            name(out, in, a, cell, PLANE);                                                        \
    }

#else

#include <stddef.h>

#include "model.h"

#define HELPER static inline
#define GLOBAL
#define ENTRY(name)                                                                     \
    static void lbm_##name(float *out, const float *in, kernel_args a, unsigned planes) \
    {                                                                                   \
        for (unsigned plane = 0; plane < planes; plane++)                               \
            for (unsigned cell = 0; cell < a.columns * a.rows; cell++)                  \
                name(out, in, a, cell, plane);                                          \
    }

#endif

#define KERNEL(name)                                                                          \
    HELPER void name(GLOBAL float *out, GLOBAL const float *in, kernel_args a, unsigned cell, \
                     unsigned plane)

typedef struct cell_state {
    float excess; /* density less 1 */
    float u, v, w;
} cell_state;

/* `step` times `value`. Adding a negative zero changes nothing, so compilers drop the term. */
HELPER float along(int step, float value)
{
    if (step == 0)
        return -0.0F;
    return step > 0 ? value : -value;
}

/* Where a population's plane starts in a lattice. */
HELPER size_t plane_at(kernel_args a, unsigned population, unsigned layer)
{
    return (size_t)(population * (a.layers + 2) + layer) * (size_t)(a.columns * a.rows);
}

HELPER size_t field_at(kernel_args a, unsigned field, unsigned plane)
{
    return (size_t)(plane * FIELDS + field) * (size_t)(a.columns * a.rows);
}

HELPER cell_state state_of(const float *f)
{
    cell_state s = {0.0F, 0.0F, 0.0F, 0.0F};
#define ADD(i, cu, cv, cw, share) \
    s.excess += f[i];             \
    s.u += along(cu, f[i]);       \
    s.v += along(cv, f[i]);       \
    s.w += along(cw, f[i]);
    D3Q19(ADD)
    float volume = 1.0F / (1.0F + s.excess);
    s.u *= volume;
    s.v *= volume;
    s.w *= volume;
    return s;
}

HELPER float equilibrium(cell_state s, int cu, int cv, int cw, float weight)
{
    float projected = along(cu, s.u) + along(cv, s.v) + along(cw, s.w);
    float squared = s.u * s.u + s.v * s.v + s.w * s.w;
    return weight * (s.excess +
                     (1.0F + s.excess) * (projected * (3.0F + 4.5F * projected) - 1.5F * squared));
}

/* From fields to a lattice. */
KERNEL(equilibrate)
{
    cell_state s = {in[field_at(a, 0, plane) + cell], in[field_at(a, 1, plane) + cell],
                    in[field_at(a, 2, plane) + cell], in[field_at(a, 3, plane) + cell]};
#define SETTLE(i, cu, cv, cw, share) \
    out[plane_at(a, i, plane + 1) + cell] = equilibrium(s, cu, cv, cw, 1.0F / (share));
    D3Q19(SETTLE)
}

/* From a lattice to fields. */
KERNEL(moments)
{
    float f[POPULATIONS];
#define LOAD(i, cu, cv, cw, share) f[i] = in[plane_at(a, i, plane + 1) + cell];
    D3Q19(LOAD)
    cell_state s = state_of(f);
    out[field_at(a, 0, plane) + cell] = s.excess;
    out[field_at(a, 1, plane) + cell] = s.u;
    out[field_at(a, 2, plane) + cell] = s.v;
    out[field_at(a, 3, plane) + cell] = s.w;
}

/* The place that a population with this step comes from, in a ring of `count`. */
HELPER unsigned upstream(unsigned place, int step, unsigned count)
{
    if (step > 0)
        return (place == 0 ? count : place) - 1;
    if (step < 0)
        return place + 1 == count ? 0 : place + 1;
    return place;
}

HELPER unsigned upstream_layer(kernel_args a, unsigned layer, int step)
{
    return a.wraps ? 1 + upstream(layer - 1, step, a.layers) : (unsigned)((int)layer - step);
}

/* One time step: a cell pulls its populations from its neighbours, and relaxes them. */
KERNEL(stream_collide)
{
    unsigned layer = a.first + plane * a.every;
    unsigned row = cell / a.columns;
    unsigned column = cell - row * a.columns;
    float f[POPULATIONS];
#define PULL(i, cu, cv, cw, share)                           \
    f[i] = in[plane_at(a, i, upstream_layer(a, layer, cw)) + \
              (upstream(row, cv, a.rows) * a.columns + upstream(column, cu, a.columns))];
    D3Q19(PULL)
    cell_state s = state_of(f);
#define RELAX(i, cu, cv, cw, share)     \
    out[plane_at(a, i, layer) + cell] = \
        f[i] + a.omega * (equilibrium(s, cu, cv, cw, 1.0F / (share)) - f[i]);
    D3Q19(RELAX)
}

/* For the naive exchange, ten planes: those that leave the top, then those that leave the bottom.
 */
KERNEL(pack)
{
    unsigned layer = plane < FACE_POPULATIONS ? a.layers : 1;
    out[(size_t)plane * a.columns * a.rows + cell] =
        in[plane_at(a, FIRST_RISING + plane, layer) + cell];
}

KERNEL(unpack)
{
    unsigned layer = plane < FACE_POPULATIONS ? 0 : a.layers + 1;
    out[plane_at(a, FIRST_RISING + plane, layer) + cell] =
        in[(size_t)plane * a.columns * a.rows + cell];
}

LBM_KERNELS(ENTRY)

#endif
