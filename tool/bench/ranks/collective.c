#include "tool/bench/ranks/collective.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/payload.h"
#include "tool/bench/ranks/nccl.h"
#include "tool/bench/ranks/rank_timer.h"

/* Up to this sum, integers are exact in every type and so in every order of addition. */
enum { EXACT_SUM = 256, MAX_TERM = 8, MAX_TERMS = EXACT_SUM / MAX_TERM };

typedef struct call {
    rank_group *ranks;
    const collective_spec *spec;
    size_t count, src_count, dst_count;
    ferry_buffer *src, *dst;
    unsigned char *staging; /* the source's elements, then those that the destination should get */
    checker checker;
} call;

const char *collective_name(collective_op op)
{
    static const char *const names[OP_COUNT] = {"broadcast",  "reduce",         "all-reduce",
                                                "all-gather", "reduce-scatter", "all-to-all",
                                                "barrier"};
    return names[op];
}

size_t element_width(ferry_type type)
{
    if (type == FERRY_TYPE_BF16 || type == FERRY_TYPE_FP16)
        return 2;
    return type == FERRY_TYPE_FP64 || type == FERRY_TYPE_INT64 ? 8 : 4;
}

/*
 * With more than MAX_TERMS ranks, only some contribute to each element, so that its sum stays
 * exact.
 */
static unsigned term(const rank_group *ranks, size_t rank, size_t index)
{
    size_t period = divide_up((size_t)ranks->size, MAX_TERMS);
    if (period > 1 && (rank + index) % period != 0)
        return 0;
    uint64_t mixed = (index + 1 + ((uint64_t)rank << 40)) * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return 1 + (unsigned)(mixed >> 40) % MAX_TERM;
}

static unsigned sum(const rank_group *ranks, size_t index)
{
    unsigned total = 0;
    for (int rank = 0; rank < ranks->size; rank++)
        total += term(ranks, (size_t)rank, index);
    return total;
}

static unsigned expected(const call *self, size_t index)
{
    size_t own_part = (size_t)self->ranks->rank * self->count;
    switch (self->spec->op) {
    case OP_BROADCAST:
        return term(self->ranks, 0, index);
    case OP_ALL_GATHER:
        return term(self->ranks, index / self->count, index % self->count);
    case OP_REDUCE_SCATTER:
        return sum(self->ranks, own_part + index);
    case OP_ALL_TO_ALL:
        return term(self->ranks, index / self->count, own_part + index % self->count);
    default:
        return sum(self->ranks, index);
    }
}

static void store(void *elements, size_t index, ferry_type type, unsigned value)
{
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    if (type == FERRY_TYPE_BF16)
        ((uint16_t *)elements)[index] = (uint16_t)(bits >> 16);
    else if (type == FERRY_TYPE_FP16) /* the exponent's bias goes from 127 to 15 */
        ((uint16_t *)elements)[index] = value ? (uint16_t)((bits >> 13) - (112U << 10)) : 0;
    else if (type == FERRY_TYPE_FP64)
        ((double *)elements)[index] = value;
    else if (type == FERRY_TYPE_INT64)
        ((int64_t *)elements)[index] = value;
    else
        ((uint32_t *)elements)[index] = type == FERRY_TYPE_FP32 ? bits : value;
}

static void count_elements(call *self)
{
    collective_op op = self->spec->op;
    bool src_in_parts = op == OP_REDUCE_SCATTER || op == OP_ALL_TO_ALL;
    bool dst_in_parts = op == OP_ALL_GATHER || op == OP_ALL_TO_ALL;
    size_t parts = src_in_parts || dst_in_parts ? (size_t)self->ranks->size : 1;
    self->count = max_size(self->spec->size / element_width(self->spec->type) / parts, 1);
    self->src_count = self->count * (src_in_parts ? parts : 1);
    self->dst_count = self->count * (dst_in_parts ? parts : 1);
}

static ferry_status equip(call *self)
{
    bench_device *here = &self->ranks->local;
    ferry_type type = self->spec->type;
    size_t width = element_width(type);
    size_t src_size = self->src_count * width + PAYLOAD_SLACK;
    size_t dst_size = self->dst_count * width;
    TRY(from_library(ferry_buffer_alloc(here->device, dst_size, NULL, &self->dst)));
    TRY(from_library(ferry_buffer_alloc(here->device, src_size, NULL, &self->src)));
    self->staging = calloc(max_size(src_size, dst_size + PAYLOAD_SLACK), 1);
    if (!self->staging)
        return fail(FERRY_NO_MEMORY, "no host memory for %s", text_of_size(src_size).text);
    for (size_t i = 0; i < src_size / width; i++)
        store(self->staging, i, type, term(self->ranks, (size_t)self->ranks->rank, i));
    TRY(raw_queue_write(&here->check, ferry_buffer_native(self->src), 0, self->staging, src_size));
    for (size_t i = 0; i < self->dst_count; i++)
        store(self->staging, i, type, expected(self, i));
    return checker_open(&self->checker, here, ferry_buffer_native(self->dst), dst_size,
                        self->staging);
}

static ferry_status call_library(const call *self, size_t shift)
{
    ferry_comm *comm = self->ranks->comm;
    ferry_buffer *dst = self->dst;
    ferry_buffer *src = self->src;
    size_t count = self->count;
    ferry_type type = self->spec->type;
    ferry_message_options how = {.size = sizeof how, .compression = self->spec->compression};
    switch (self->spec->op) {
    case OP_BROADCAST:
        return self->ranks->rank == 0
                   ? ferry_broadcast(comm, src, shift, count, type, 0, &how, NULL)
                   : ferry_broadcast(comm, dst, 0, count, type, 0, &how, NULL);
    case OP_REDUCE:
        return ferry_reduce(comm, dst, 0, src, shift, count, type, FERRY_SUM, 0, &how, NULL);
    case OP_ALL_REDUCE:
        return ferry_all_reduce(comm, dst, 0, src, shift, count, type, FERRY_SUM, &how, NULL);
    case OP_ALL_GATHER:
        return ferry_all_gather(comm, dst, 0, src, shift, count, type, &how, NULL);
    case OP_REDUCE_SCATTER:
        return ferry_reduce_scatter(comm, dst, 0, src, shift, count, type, FERRY_SUM, &how, NULL);
    case OP_ALL_TO_ALL:
        return ferry_all_to_all(comm, dst, 0, src, shift, count, type, &how, NULL);
    default:
        return ferry_barrier(comm, NULL, NULL);
    }
}

static ferry_status run_ours(void *state, size_t shift)
{
    return from_library(call_library(state, shift));
}

static ferry_status run_nccl(void *state, size_t shift)
{
    const call *self = state;
    const collective_spec *spec = self->spec;
    TRY(nccl_collective(spec->nccl, spec->op, ferry_buffer_native(self->dst),
                        (char *)ferry_buffer_native(self->src) + shift, self->count, spec->type));
    return nccl_wait(spec->nccl);
}

static bool receives(const call *self)
{
    collective_op op = self->spec->op;
    return op != OP_BARRIER && op != (self->ranks->rank == 0 ? OP_BROADCAST : OP_REDUCE);
}

static double bus_factor(collective_op op, double ranks)
{
    if (op == OP_BROADCAST || op == OP_REDUCE)
        return 1;
    return (op == OP_ALL_REDUCE ? 2 : 1) * (ranks - 1) / ranks;
}

static ferry_status measure(call *self, collective_result *found)
{
    const collective_spec *spec = self->spec;
    bool has_data = spec->op != OP_BARRIER;
    if (has_data) {
        count_elements(self);
        TRY(equip(self));
    }
    checker *check = receives(self) ? &self->checker : NULL;
    rank_variant variants[] = {{.run = run_ours, .state = self, .checker = check},
                               {.run = run_nccl, .state = self, .checker = check}};
    TRY(rank_timer_run(self->ranks, variants, has_data && spec->nccl->comm ? 2 : 1, spec->seconds));
    *found = (collective_result){
        .bytes = max_size(self->src_count, self->dst_count) * element_width(spec->type),
        .seconds = variants[0].seconds,
        .nccl_seconds = variants[1].seconds,
        .bus_factor = bus_factor(spec->op, self->ranks->size),
        .rounds = variants[0].rounds,
        .wrong = variants[0].wrong,
        .nccl_wrong = variants[1].wrong,
    };
    return FERRY_OK;
}

ferry_status collective_measure(rank_group *ranks, const collective_spec *spec,
                                collective_result *found)
{
    call self = {.ranks = ranks, .spec = spec};
    ferry_status status = measure(&self, found);
    checker_close(&self.checker);
    ferry_buffer_release(self.src);
    ferry_buffer_release(self.dst);
    free(self.staging);
    return status;
}
