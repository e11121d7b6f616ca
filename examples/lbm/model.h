/*
 * What the kernels and the host agree on. Compiled as C, CUDA and OpenCL C.
 *
 * A lattice is stored as [population][layer][row][column], with a ghost layer at either end. The
 * layers are stacked along whichever axis is split, so every access is coalesced for any axis.
 */
#ifndef LBM_MODEL_H
#define LBM_MODEL_H

/*
 * X(population, step along columns, rows, layers, 1 / weight). The five that leave through each
 * face are neighbours, so that a face is one strided region.
 */
/* clang-format off */
#define D3Q19(X) \
    X(0, 0, 0, 0, 3) \
    X(1, 1, 0, 0, 18) X(2, -1, 0, 0, 18) X(3, 0, 1, 0, 18) X(4, 0, -1, 0, 18) \
    X(5, 1, 1, 0, 36) X(6, -1, -1, 0, 36) X(7, 1, -1, 0, 36) X(8, -1, 1, 0, 36) \
    X(9, 0, 0, 1, 18) \
    X(10, 1, 0, 1, 36) X(11, -1, 0, 1, 36) X(12, 0, 1, 1, 36) X(13, 0, -1, 1, 36) \
    X(14, 0, 0, -1, 18) \
    X(15, -1, 0, -1, 36) X(16, 1, 0, -1, 36) X(17, 0, -1, -1, 36) X(18, 0, 1, -1, 36)
/* clang-format on */

enum { POPULATIONS = 19, FACE_POPULATIONS = 5, FIRST_RISING = 9, FIRST_SINKING = 14 };

/* Fields are stored as [layer][field][row][column]: density less 1, then the three velocities. */
enum { FIELDS = 4 };

#define LBM_KERNELS(X) X(equilibrate) X(stream_collide) X(moments) X(pack) X(unpack)

/* A launch has a work-item for each cell of a plane, in each of its planes. */
typedef struct kernel_args {
    unsigned columns, rows;
    unsigned layers;       /* the domain's own, numbered from 1 */
    unsigned first, every; /* plane i works on layer first + i * every */
    unsigned wraps;        /* 1: the only domain, which is its own neighbour and needs no ghosts */
    float omega;           /* 1 / relaxation time */
} kernel_args;

#endif
