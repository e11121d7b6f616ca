/* A copy as it runs on its stream, with the faults of the link that it crosses. */
#ifndef FAKE_CUDA_DMA_H
#define FAKE_CUDA_DMA_H

#include "fake_cuda/stream.h"

/* The bytes from the first that a side of the copy touches to its last. */
static inline size_t copy_extent(const copy_record *copy, size_t pitch)
{
    return (copy->height - 1) * pitch + copy->width;
}

operation_step dma_step;

#endif
