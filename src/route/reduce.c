#include "route/reduce.h"

#include <gpuferry/comm.h>

#include "kernel/reduce.h"

_Static_assert(REDUCE_BF16 == FERRY_TYPE_BF16 && REDUCE_FP16 == FERRY_TYPE_FP16 &&
                   REDUCE_FP32 == FERRY_TYPE_FP32 && REDUCE_INT32 == FERRY_TYPE_INT32 &&
                   REDUCE_PRODUCT == FERRY_PRODUCT && REDUCE_MIN == FERRY_MIN &&
                   REDUCE_MAX == FERRY_MAX,
               "the kernels take the public values");

size_t element_size(ferry_type type)
{
    static const size_t sizes[] = {
        [FERRY_TYPE_BYTES] = 1, [FERRY_TYPE_BF16] = 2, [FERRY_TYPE_FP16] = 2,
        [FERRY_TYPE_FP32] = 4,  [FERRY_TYPE_FP64] = 8, [FERRY_TYPE_INT32] = 4,
        [FERRY_TYPE_INT64] = 8};
    return sizes[type];
}

static kernel_id kernel_for(ferry_type type)
{
    return type == FERRY_TYPE_FP64 ? KERNEL_REDUCE_FP64 : KERNEL_REDUCE;
}

ferry_status reduce_open(endpoint *at, ferry_type type)
{
    return at->backend->module_load(at, kernel_table[kernel_for(type)].module);
}

static ferry_status combine(transfer *t, stage *self, const chunk *piece)
{
    const reduction *how = t->reducing;
    size_t group_bytes = endpoint_can(self->endpoint, CAN_BE_DEREFERENCED) ? 128 * KIB : 4 * KIB;
    launch call = {.kernel = kernel_for(how->type),
                   .groups = (uint32_t)divide_up(piece->size, group_bytes),
                   .dst = place_in(t->desc.dst, t->desc.dst_offset + piece->offset),
                   .src = chunk_scratch(self, piece),
                   .aux = place_in(how->operand, how->operand_offset + piece->offset),
                   .args = {.size = piece->size,
                            .word = {[REDUCE_TYPE] = how->type,
                                     [REDUCE_OPERATION] = how->operation,
                                     [REDUCE_DIVISOR] = how->divisor}}};
    return self->endpoint->backend->launch(self->pooled->queue, &call);
}

void reduce_add(transfer *t, const reduction *how)
{
    t->reducing = how;
    t->chosen.tuned.chunk = min_size(t->chosen.tuned.chunk, MAX_CHUNK);
    t->scatterer = transfer_add_stage(t, t->desc.dst->endpoint, QUEUE_SCATTER, combine);
    t->scatterer->uses_scratch = true;
}
