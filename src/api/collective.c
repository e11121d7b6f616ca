/* Collectives: checking a call, and binding its schedule to buffers. */
#include <stdlib.h>

#include "comm/call.h"
#include "comm/schedule.h"
#include "route/reduce.h"

typedef struct buffer_range {
    ferry_buffer *buffer; /* NULL where the call has none on this rank */
    size_t offset, size;
} buffer_range;

typedef struct collective_args {
    ferry_comm *ranks;
    collective kind;
    buffer_range result, input;
    size_t count;
    ferry_type type;
    ferry_reduction reduction;
    int root;
    unsigned number;
    bool in_place;
    /* The device cannot reduce these buffers, so the host does it on copies of them. */
    bool on_host;
} collective_args;

static bool reduces(const collective_args *args)
{
    return args->kind == COLLECTIVE_REDUCE || args->kind == COLLECTIVE_ALL_REDUCE ||
           args->kind == COLLECTIVE_REDUCE_SCATTER;
}

static const allocation *memory_of(const buffer_range *e)
{
    return &e->buffer->memory.view;
}

static ferry_status check_range(const collective_args *args, buffer_range *e, bool for_each_rank,
                                const char *role)
{
    size_t element = element_size(args->type);
    TRY(call_check_buffer(args->ranks, e->buffer, role));
    if (__builtin_mul_overflow(
            args->count, element * (for_each_rank ? (size_t)args->ranks->size : 1), &e->size) ||
        e->offset > e->buffer->size || e->size > e->buffer->size - e->offset)
        return fail(
            FERRY_INVALID, "%zu elements%s at offset %zu reach past the end of %s, of %zu bytes",
            args->count, for_each_rank ? " for each rank" : "", e->offset, role, e->buffer->size);
    if (reduces(args) && (memory_of(e)->address + e->offset) % element != 0)
        return fail(FERRY_INVALID, "the elements in %s are not aligned to their size", role);
    return FERRY_OK;
}

static ferry_status check_placement(collective_args *args)
{
    if (!args->result.buffer || !args->input.buffer ||
        memory_of(&args->result)->space != memory_of(&args->input)->space)
        return FERRY_OK;
    uintptr_t result = memory_of(&args->result)->address + args->result.offset;
    uintptr_t input = memory_of(&args->input)->address + args->input.offset;
    if (result >= input + args->input.size || input >= result + args->result.size)
        return FERRY_OK;
    size_t own_part = (size_t)args->ranks->rank * args->count * element_size(args->type);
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
    if (reduces(args) && args->type == FERRY_TYPE_BYTES)
        return fail(FERRY_INVALID, "a reduction needs an element type");
    TRY(call_check_rank(args->ranks, args->root, "the root"));
    if (args->kind == COLLECTIVE_REDUCE && args->ranks->rank != args->root)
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

static bool device_can_reduce(const collective_args *args)
{
    const allocation *input = memory_of(&args->input);
    const allocation *result = args->result.buffer ? memory_of(&args->result) : NULL;
    if (input->kernels_may_not_read ||
        (result && (result->endpoint != input->endpoint || result->kernels_may_not_read ||
                    result->kernels_may_not_write)))
        return false;
    return reduce_open(input->endpoint, args->type) == FERRY_OK;
}

/* Held for the caller. One in a context of the caller's is not kept, as that may be destroyed. */
static ferry_status take_scratch(ferry_comm *ranks, endpoint *at, size_t size, ferry_buffer **out)
{
    pthread_mutex_lock(&ranks->scratch_lock);
    ferry_buffer *kept = ranks->scratch;
    bool fits = kept && kept->memory.view.endpoint == at && kept->size >= size;
    ferry_status status =
        fits ? FERRY_OK : buffer_allocate_on(ranks->header.context, at, size, &kept);
    if (status == FERRY_OK) {
        buffer_hold(kept);
        *out = kept;
        if (at->life == ENDPOINT_BORROWED) {
            ferry_buffer_release(kept);
        } else if (!fits) {
            ferry_buffer_release(ranks->scratch);
            ranks->scratch = kept;
        }
    }
    pthread_mutex_unlock(&ranks->scratch_lock);
    return status;
}

static step step_of(const collective_args *args, const buffer_range areas[AREA_COUNT],
                    const action *what)
{
    const allocation *remote = &args->ranks->remote.memory.view;
    const buffer_range *data = &areas[what->data.in];
    const allocation *own = what->size ? memory_of(data) : remote;
    size_t offset = data->offset + what->data.offset;
    step made = {.round = what->round, .sends = what->sends, .peer = what->peer};
    made.desc =
        what->sends
            ? (copy_desc){.dst = remote, .src = own, .src_offset = offset, .size = what->size}
            : (copy_desc){.dst = own, .src = remote, .dst_offset = offset, .size = what->size};
    if (what->operand.in != AREA_NONE && what->size) {
        const buffer_range *operand = &areas[what->operand.in];
        bool divides = what->completes && args->reduction == FERRY_AVERAGE;
        made.reducing =
            (reduction){memory_of(operand), operand->offset + what->operand.offset, args->type,
                        args->reduction, divides ? (uint32_t)args->ranks->size : 1};
    }
    return made;
}

static step *add_own_copy(const collective_args *args, step *next, size_t round,
                          const buffer_range *to, const buffer_range *from)
{
    const buffer_range areas[AREA_COUNT] = {[AREA_INPUT] = *from, [AREA_RESULT] = *to};
    action half = {round,          true, args->ranks->rank, {AREA_INPUT, 0}, from->size,
                   {AREA_NONE, 0}, false};
    *next++ = step_of(args, areas, &half);
    half.sends = false;
    half.data.in = AREA_RESULT;
    *next++ = step_of(args, areas, &half);
    return next;
}

/* Gives the number of steps. On the host, the copies of the input and result follow the scratch. */
static size_t bind_steps(const collective_args *args, const schedule *rounds, ferry_buffer *scratch,
                         step *steps)
{
    buffer_range areas[AREA_COUNT] = {
        [AREA_INPUT] = args->input, [AREA_RESULT] = args->result, [AREA_SCRATCH] = {scratch, 0, 0}};
    step *next = steps;
    if (args->on_host) {
        areas[AREA_INPUT] =
            (buffer_range){scratch, round_up(rounds->scratch_size, 8), args->input.size};
        areas[AREA_RESULT] =
            (buffer_range){scratch, areas[AREA_INPUT].offset + args->input.size, args->result.size};
        next = add_own_copy(args, next, 0, &areas[AREA_INPUT], &args->input);
    }
    for (size_t i = 0; i < rounds->count; i++)
        *next++ = step_of(args, areas, &rounds->actions[i]);
    if (args->on_host && args->result.buffer)
        next = add_own_copy(args, next, rounds->rounds, &args->result, &areas[AREA_RESULT]);
    return (size_t)(next - steps);
}

static ferry_status start(const collective_args *args, const schedule *rounds,
                          const ferry_message_options *options, ferry_request **request)
{
    enum { HOST_COPY_STEPS = 4 };
    ferry_buffer *scratch = NULL;
    call *self;
    if (args->on_host)
        TRY(take_scratch(args->ranks, args->ranks->header.context->engine->host,
                         round_up(rounds->scratch_size, 8) + args->input.size + args->result.size,
                         &scratch));
    else if (rounds->scratch_size > 0)
        TRY(take_scratch(args->ranks, memory_of(&args->input)->endpoint, rounds->scratch_size,
                         &scratch));
    ferry_status status = call_create(args->ranks, options, rounds->count + HOST_COPY_STEPS, &self);
    if (status != FERRY_OK) {
        if (scratch)
            buffer_drop(scratch);
        return status;
    }
    call_hold_buffer(self, 0, args->result.buffer);
    call_hold_buffer(self, 1, args->input.buffer);
    self->buffers[2] = scratch;
    self->op.step_count = bind_steps(args, rounds, scratch, self->steps);
    self->op.channel = CHANNEL_COLLECTIVE;
    self->op.type = args->type;
    self->op.call = (signature){.count = args->count,
                                .call = (uint8_t)args->kind,
                                .type = (uint8_t)args->type,
                                .reduction = (uint8_t)args->reduction,
                                .number = (uint8_t)args->number,
                                .root = (uint32_t)args->root};
    self->report.bytes = max_size(args->input.size, args->result.size);
    return call_run(self, request);
}

static ferry_status run(collective_args *args, const ferry_message_options *options,
                        ferry_request **request)
{
    ferry_message_options known;
    schedule rounds;
    TRY(handle_check(args->ranks, HANDLE_COMM, "the communicator"));
    args->number = args->ranks->collectives_called++;
    TRY(call_check(args->ranks, options, &known));
    TRY(check_args(args));
    args->on_host =
        reduces(args) && args->count > 0 && args->ranks->size > 1 && !device_can_reduce(args);
    schedule_spec spec = {.call = args->kind,
                          .rank = args->ranks->rank,
                          .size = args->ranks->size,
                          .root = args->root,
                          .ring = comm_ring(args->ranks->inner),
                          .count = args->count,
                          .element_size = element_size(args->type),
                          .in_place = args->in_place};
    TRY(schedule_build(&spec, &rounds));
    ferry_status status = start(args, &rounds, &known, request);
    free(rounds.actions);
    return status;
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
