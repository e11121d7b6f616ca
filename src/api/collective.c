/* Collectives: checking a call's arguments. */
#include "comm/collective.h"
#include "api/arguments.h"
#include "route/reduce.h"

static ferry_status check_range(const collective_args *args, buffer_range *e, bool for_each_rank,
                                const char *role)
{
    size_t element = element_size(args->type);
    TRY(check_comm_buffer(args->ranks, e->buffer, role));
    if (__builtin_mul_overflow(args->count,
                               element * (for_each_rank ? (size_t)comm_size(args->ranks) : 1),
                               &e->size) ||
        e->offset > range_memory(e)->size || e->size > range_memory(e)->size - e->offset)
        return fail(FERRY_INVALID,
                    "%zu elements%s at offset %zu reach past the end of %s, of %zu bytes",
                    args->count, for_each_rank ? " for each rank" : "", e->offset, role,
                    range_memory(e)->size);
    if (collective_reduces(args) && (range_memory(e)->address + e->offset) % element != 0)
        return fail(FERRY_INVALID, "the elements in %s are not aligned to their size", role);
    return FERRY_OK;
}

static ferry_status check_placement(collective_args *args)
{
    if (!args->result.buffer || !args->input.buffer ||
        range_memory(&args->result)->space != range_memory(&args->input)->space)
        return FERRY_OK;
    uintptr_t result = range_memory(&args->result)->address + args->result.offset;
    uintptr_t input = range_memory(&args->input)->address + args->input.offset;
    if (result >= input + args->input.size || input >= result + args->result.size)
        return FERRY_OK;
    size_t own_part = (size_t)comm_rank(args->ranks) * args->count * element_size(args->type);
    args->in_place = args->kind == COLLECTIVE_ALL_GATHER       ? input == result + own_part
                     : args->kind == COLLECTIVE_REDUCE_SCATTER ? result == input + own_part
                                                               : result == input;
    return args->in_place
               ? FERRY_OK
               : fail(FERRY_INVALID, "the source and destination overlap without being in place");
}

static ferry_status check_args(collective_args *args)
{
    if ((unsigned)args->type > FERRY_TYPE_INT64 || (unsigned)args->reduction > FERRY_AVERAGE)
        return fail(FERRY_INVALID, "the type or the reduction is unknown");
    if (collective_reduces(args) && args->type == FERRY_TYPE_BYTES)
        return fail(FERRY_INVALID, "a reduction needs an element type");
    TRY(check_rank(args->ranks, args->root, "the root"));
    if (args->kind == COLLECTIVE_REDUCE && comm_rank(args->ranks) != args->root)
        args->result.buffer = NULL;
    else if (args->kind != COLLECTIVE_BARRIER)
        TRY(check_range(args, &args->result,
                        args->kind == COLLECTIVE_ALL_GATHER || args->kind == COLLECTIVE_ALL_TO_ALL,
                        "the destination buffer"));
    if (args->kind != COLLECTIVE_BARRIER && args->kind != COLLECTIVE_BROADCAST)
        TRY(check_range(args, &args->input,
                        args->kind == COLLECTIVE_REDUCE_SCATTER ||
                            args->kind == COLLECTIVE_ALL_TO_ALL,
                        "the source buffer"));
    return check_placement(args);
}

static ferry_status run(collective_args *args, const ferry_message_options *options,
                        ferry_request **request)
{
    ferry_message_options known;
    TRY(handle_check(args->ranks, HANDLE_COMM, "the communicator"));
    args->number = collective_next_number(args->ranks);
    TRY(read_message_options(args->ranks, options, &known));
    TRY(check_args(args));
    return collective_run(args, &known, request);
}

static collective_args args_of(collective kind, ferry_comm *ranks, ferry_buffer *dst,
                               size_t dst_offset, ferry_buffer *src, size_t src_offset,
                               size_t count, ferry_type type)
{
    return (collective_args){.ranks = ranks,
                             .kind = kind,
                             .result = {dst, dst_offset, 0},
                             .input = {src, src_offset, 0},
                             .count = count,
                             .type = type};
}

ferry_status ferry_broadcast(ferry_comm *comm, ferry_buffer *buffer, size_t offset, size_t count,
                             ferry_type type, int root, const ferry_message_options *options,
                             ferry_request **request)
{
    collective_args args =
        args_of(COLLECTIVE_BROADCAST, comm, buffer, offset, NULL, 0, count, type);
    args.root = root;
    return run(&args, options, request);
}

ferry_status ferry_reduce(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                          size_t src_offset, size_t count, ferry_type type, ferry_reduction op,
                          int root, const ferry_message_options *options, ferry_request **request)
{
    collective_args args =
        args_of(COLLECTIVE_REDUCE, comm, dst, dst_offset, src, src_offset, count, type);
    args.reduction = op;
    args.root = root;
    return run(&args, options, request);
}

ferry_status ferry_all_reduce(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                              ferry_buffer *src, size_t src_offset, size_t count, ferry_type type,
                              ferry_reduction op, const ferry_message_options *options,
                              ferry_request **request)
{
    collective_args args =
        args_of(COLLECTIVE_ALL_REDUCE, comm, dst, dst_offset, src, src_offset, count, type);
    args.reduction = op;
    return run(&args, options, request);
}

ferry_status ferry_all_gather(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                              ferry_buffer *src, size_t src_offset, size_t count, ferry_type type,
                              const ferry_message_options *options, ferry_request **request)
{
    collective_args args =
        args_of(COLLECTIVE_ALL_GATHER, comm, dst, dst_offset, src, src_offset, count, type);
    return run(&args, options, request);
}

ferry_status ferry_reduce_scatter(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                                  ferry_buffer *src, size_t src_offset, size_t count,
                                  ferry_type type, ferry_reduction op,
                                  const ferry_message_options *options, ferry_request **request)
{
    collective_args args =
        args_of(COLLECTIVE_REDUCE_SCATTER, comm, dst, dst_offset, src, src_offset, count, type);
    args.reduction = op;
    return run(&args, options, request);
}

ferry_status ferry_all_to_all(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                              ferry_buffer *src, size_t src_offset, size_t count, ferry_type type,
                              const ferry_message_options *options, ferry_request **request)
{
    collective_args args =
        args_of(COLLECTIVE_ALL_TO_ALL, comm, dst, dst_offset, src, src_offset, count, type);
    return run(&args, options, request);
}

ferry_status ferry_barrier(ferry_comm *comm, const ferry_message_options *options,
                           ferry_request **request)
{
    return run(&(collective_args){.ranks = comm, .kind = COLLECTIVE_BARRIER}, options, request);
}
