#include "tool/bench/ranks/operands.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/bench/payload.h"

static void fill_expected(const operands *self, collective_op op, const rank_data *data, int rank,
                          unsigned char *out)
{
    bool in_parts = op == OP_ALL_GATHER || op == OP_ALL_TO_ALL;
    size_t first = op == OP_REDUCE_SCATTER || op == OP_ALL_TO_ALL ? (size_t)rank * self->count : 0;
    for (int part = 0; part < (in_parts ? data->ranks : 1); part++)
        rank_data_fill(data, in_parts || op == OP_BROADCAST ? part : RANK_DATA_SUM, first,
                       self->count, out + (size_t)part * self->count * element_width(data->type));
}

static ferry_status allocate_host(size_t size, unsigned char **bytes)
{
    *bytes = calloc(size + PAYLOAD_SLACK, 1);
    return *bytes ? FERRY_OK
                  : fail(FERRY_NO_MEMORY, "no host memory for %s", text_of_size(size).text);
}

/* The first rank's `expected` carries every source to its device, which spares page faults. */
static ferry_status open_sources(operands *self, rank_group *ranks, const rank_data *data)
{
    size_t width = element_width(data->type);
    size_t size = self->src_count * width + PAYLOAD_SLACK;
    TRY(allocate_host(max_size(self->src_count, self->dst_count) * width, &self->own->expected));
    for (int own = 0; own < ranks->own_count; own++) {
        bench_device *here = &ranks->local[own];
        TRY(from_library(ferry_buffer_alloc(here->device, size, NULL, &self->own[own].src)));
        rank_data_fill(data, ranks->rank + own, 0, size / width, self->own->expected);
        TRY(raw_queue_write(&here->check, ferry_buffer_native(self->own[own].src), 0,
                            self->own->expected, size));
    }
    return FERRY_OK;
}

static ferry_status open_destinations(operands *self, rank_group *ranks, collective_op op,
                                      const rank_data *data)
{
    size_t size = self->dst_count * element_width(data->type);
    bool differs_by_rank = op == OP_REDUCE_SCATTER || op == OP_ALL_TO_ALL;
    for (int own = 0; own < ranks->own_count; own++) {
        rank_operands *each = &self->own[own];
        TRY(from_library(ferry_buffer_alloc(ranks->local[own].device, size, NULL, &each->dst)));
        if (own > 0 && differs_by_rank)
            TRY(allocate_host(size, &each->expected));
        if (each->expected)
            fill_expected(self, op, data, ranks->rank + own, each->expected);
        TRY(checker_open(&each->checker, &ranks->local[own], ferry_buffer_native(each->dst), size,
                         each->expected ? each->expected : self->own->expected));
    }
    return FERRY_OK;
}

ferry_status operands_open(operands *self, rank_group *ranks, collective_op op, size_t size,
                           const rank_data *data)
{
    bool src_in_parts = op == OP_REDUCE_SCATTER || op == OP_ALL_TO_ALL;
    bool dst_in_parts = op == OP_ALL_GATHER || op == OP_ALL_TO_ALL;
    size_t parts = src_in_parts || dst_in_parts ? (size_t)ranks->size : 1;
    size_t count = max_size(size / element_width(data->type) / parts, 1);
    *self = (operands){.count = count,
                       .src_count = count * (src_in_parts ? parts : 1),
                       .dst_count = count * (dst_in_parts ? parts : 1)};
    TRY(open_sources(self, ranks, data));
    return open_destinations(self, ranks, op, data);
}

void operands_close(operands *self)
{
    for (rank_operands *each = self->own; each < self->own + MAX_OWN_RANKS; each++) {
        checker_close(&each->checker);
        ferry_buffer_release(each->src);
        ferry_buffer_release(each->dst);
        free(each->expected);
    }
}
