/* Collectives: checking a call, and binding its schedule to buffers. */
#include <stdlib.h>

#include "api/call.h"
#include "collective/schedule.h"
#include "route/reduce.h"

typedef struct extent {
    ferry_buffer *buffer; /* NULL where the call has none on this rank */
    size_t offset, size;
} extent;

typedef struct order {
    ferry_comm *ranks;
    collective kind;
    extent result, input;
    size_t count;
    ferry_type type;
    ferry_reduction reduction;
    int root;
    unsigned number;
    bool in_place;
    /* The device cannot reduce these buffers, so the host does it on copies of them. */
    bool on_host;
} order;

static bool reduces(const order *o)
{
    return o->kind == COLLECTIVE_REDUCE || o->kind == COLLECTIVE_ALL_REDUCE ||
           o->kind == COLLECTIVE_REDUCE_SCATTER;
}

static const allocation *memory_of(const extent *e)
{
    return &e->buffer->memory.view;
}

static ferry_status check_extent(const order *o, extent *e, bool for_each_rank, const char *role)
{
    size_t element = element_size(o->type);
    TRY(call_check_buffer(o->ranks, e->buffer, role));
    if (__builtin_mul_overflow(o->count, element * (for_each_rank ? (size_t)o->ranks->size : 1),
                               &e->size) ||
        e->offset > e->buffer->size || e->size > e->buffer->size - e->offset)
        return fail(FERRY_INVALID,
                    "%zu elements%s at offset %zu reach past the end of %s, of %zu bytes", o->count,
                    for_each_rank ? " for each rank" : "", e->offset, role, e->buffer->size);
    if (reduces(o) && (memory_of(e)->address + e->offset) % element != 0)
        return fail(FERRY_INVALID, "the elements in %s are not aligned to their size", role);
    return FERRY_OK;
}

static ferry_status check_placement(order *o)
{
    if (!o->result.buffer || !o->input.buffer ||
        memory_of(&o->result)->space != memory_of(&o->input)->space)
        return FERRY_OK;
    uintptr_t result = memory_of(&o->result)->address + o->result.offset;
    uintptr_t input = memory_of(&o->input)->address + o->input.offset;
    if (result >= input + o->input.size || input >= result + o->result.size)
        return FERRY_OK;
    size_t own_part = (size_t)o->ranks->rank * o->count * element_size(o->type);
    o->in_place = o->kind == COLLECTIVE_ALL_GATHER       ? input == result + own_part
                  : o->kind == COLLECTIVE_REDUCE_SCATTER ? result == input + own_part
                                                         : result == input;
    return o->in_place
               ? FERRY_OK
               : fail(FERRY_INVALID, "the source and destination overlap without being in place");
}

static ferry_status check_order(order *o)
{
    if ((unsigned)o->type > FERRY_TYPE_INT64 || (unsigned)o->reduction > FERRY_AVERAGE)
        return fail(FERRY_INVALID, "the type or the reduction is unknown");
    if (reduces(o) && o->type == FERRY_TYPE_BYTES)
        return fail(FERRY_INVALID, "a reduction needs an element type");
    TRY(call_check_rank(o->ranks, o->root, "the root"));
    if (o->kind == COLLECTIVE_REDUCE && o->ranks->rank != o->root)
        o->result.buffer = NULL;
    else if (o->kind != COLLECTIVE_BARRIER)
        TRY(check_extent(o, &o->result,
                         o->kind == COLLECTIVE_ALL_GATHER || o->kind == COLLECTIVE_ALL_TO_ALL,
                         "the destination buffer"));
    if (o->kind != COLLECTIVE_BARRIER && o->kind != COLLECTIVE_BROADCAST)
        TRY(check_extent(o, &o->input,
                         o->kind == COLLECTIVE_REDUCE_SCATTER || o->kind == COLLECTIVE_ALL_TO_ALL,
                         "the source buffer"));
    return check_placement(o);
}

static bool device_can_reduce(const order *o)
{
    const allocation *input = memory_of(&o->input);
    const allocation *result = o->result.buffer ? memory_of(&o->result) : NULL;
    if (input->kernels_may_not_read ||
        (result && (result->endpoint != input->endpoint || result->kernels_may_not_read ||
                    result->kernels_may_not_write)))
        return false;
    return reduce_open(input->endpoint, o->type) == FERRY_OK;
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

static step step_of(const order *o, const extent areas[AREA_COUNT], const action *what)
{
    const allocation *elsewhere = &o->ranks->elsewhere.memory.view;
    const extent *data = &areas[what->data.in];
    const allocation *own = what->size ? memory_of(data) : elsewhere;
    size_t offset = data->offset + what->data.offset;
    step made = {.round = what->round, .sends = what->sends, .peer = what->peer};
    made.work = what->sends
                    ? (job){.dst = elsewhere, .src = own, .src_offset = offset, .size = what->size}
                    : (job){.dst = own, .src = elsewhere, .dst_offset = offset, .size = what->size};
    if (what->operand.in != AREA_NONE && what->size) {
        const extent *operand = &areas[what->operand.in];
        bool divides = what->completes && o->reduction == FERRY_AVERAGE;
        made.reducing = (reduction){memory_of(operand), operand->offset + what->operand.offset,
                                    o->type, o->reduction, divides ? (uint32_t)o->ranks->size : 1};
    }
    return made;
}

static step *add_own_copy(const order *o, step *next, size_t round, const extent *to,
                          const extent *from)
{
    const extent areas[AREA_COUNT] = {[AREA_INPUT] = *from, [AREA_RESULT] = *to};
    action half = {round, true, o->ranks->rank, {AREA_INPUT, 0}, from->size, {AREA_NONE, 0}, false};
    *next++ = step_of(o, areas, &half);
    half.sends = false;
    half.data.in = AREA_RESULT;
    *next++ = step_of(o, areas, &half);
    return next;
}

/* Gives the number of steps. On the host, the copies of the input and result follow the scratch. */
static size_t bind_steps(const order *o, const schedule *rounds, ferry_buffer *scratch, step *steps)
{
    extent areas[AREA_COUNT] = {
        [AREA_INPUT] = o->input, [AREA_RESULT] = o->result, [AREA_SCRATCH] = {scratch, 0, 0}};
    step *next = steps;
    if (o->on_host) {
        areas[AREA_INPUT] = (extent){scratch, round_up(rounds->scratch_size, 8), o->input.size};
        areas[AREA_RESULT] =
            (extent){scratch, areas[AREA_INPUT].offset + o->input.size, o->result.size};
        next = add_own_copy(o, next, 0, &areas[AREA_INPUT], &o->input);
    }
    for (size_t i = 0; i < rounds->count; i++)
        *next++ = step_of(o, areas, &rounds->actions[i]);
    if (o->on_host && o->result.buffer)
        next = add_own_copy(o, next, rounds->rounds, &o->result, &areas[AREA_RESULT]);
    return (size_t)(next - steps);
}

static ferry_status start(const order *o, const schedule *rounds,
                          const ferry_message_options *options, ferry_request **request)
{
    enum { HOST_COPY_STEPS = 4 };
    ferry_buffer *scratch = NULL;
    call *self;
    if (o->on_host)
        TRY(take_scratch(o->ranks, o->ranks->header.context->engine->host,
                         round_up(rounds->scratch_size, 8) + o->input.size + o->result.size,
                         &scratch));
    else if (rounds->scratch_size > 0)
        TRY(take_scratch(o->ranks, memory_of(&o->input)->endpoint, rounds->scratch_size, &scratch));
    ferry_status status = call_create(o->ranks, options, rounds->count + HOST_COPY_STEPS, &self);
    if (status != FERRY_OK) {
        if (scratch)
            buffer_drop(scratch);
        return status;
    }
    call_hold_buffer(self, 0, o->result.buffer);
    call_hold_buffer(self, 1, o->input.buffer);
    self->buffers[2] = scratch;
    self->op.step_count = bind_steps(o, rounds, scratch, self->steps);
    self->op.channel = CHANNEL_COLLECTIVE;
    self->op.type = o->type;
    self->op.call = (signature){.count = o->count,
                                .call = (uint8_t)o->kind,
                                .type = (uint8_t)o->type,
                                .reduction = (uint8_t)o->reduction,
                                .number = (uint8_t)o->number,
                                .root = (uint32_t)o->root};
    self->report.bytes = max_size(o->input.size, o->result.size);
    return call_run(self, request);
}

static ferry_status run(order *o, const ferry_message_options *options, ferry_request **request)
{
    ferry_message_options known;
    schedule rounds;
    TRY(handle_check(o->ranks, HANDLE_COMM, "the communicator"));
    o->number = o->ranks->collectives_called++;
    TRY(call_check(o->ranks, options, &known));
    TRY(check_order(o));
    o->on_host = reduces(o) && o->count > 0 && o->ranks->size > 1 && !device_can_reduce(o);
    schedule_spec spec = {.call = o->kind,
                          .rank = o->ranks->rank,
                          .size = o->ranks->size,
                          .root = o->root,
                          .ring = comm_ring(o->ranks->inner),
                          .count = o->count,
                          .element_size = element_size(o->type),
                          .in_place = o->in_place};
    TRY(schedule_build(&spec, &rounds));
    ferry_status status = start(o, &rounds, &known, request);
    free(rounds.actions);
    return status;
}

static order order_of(collective kind, ferry_comm *ranks, ferry_buffer *dst, size_t dst_offset,
                      ferry_buffer *src, size_t src_offset, size_t count, ferry_type type)
{
    return (order){.ranks = ranks,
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
    order o = order_of(COLLECTIVE_BROADCAST, comm, buffer, offset, NULL, 0, count, type);
    o.root = root;
    return run(&o, options, request);
}

ferry_status ferry_reduce(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                          size_t src_offset, size_t count, ferry_type type, ferry_reduction op,
                          int root, const ferry_message_options *options, ferry_request **request)
{
    order o = order_of(COLLECTIVE_REDUCE, comm, dst, dst_offset, src, src_offset, count, type);
    o.reduction = op;
    o.root = root;
    return run(&o, options, request);
}

ferry_status ferry_all_reduce(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                              ferry_buffer *src, size_t src_offset, size_t count, ferry_type type,
                              ferry_reduction op, const ferry_message_options *options,
                              ferry_request **request)
{
    order o = order_of(COLLECTIVE_ALL_REDUCE, comm, dst, dst_offset, src, src_offset, count, type);
    o.reduction = op;
    return run(&o, options, request);
}

ferry_status ferry_all_gather(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                              ferry_buffer *src, size_t src_offset, size_t count, ferry_type type,
                              const ferry_message_options *options, ferry_request **request)
{
    order o = order_of(COLLECTIVE_ALL_GATHER, comm, dst, dst_offset, src, src_offset, count, type);
    return run(&o, options, request);
}

ferry_status ferry_reduce_scatter(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                                  ferry_buffer *src, size_t src_offset, size_t count,
                                  ferry_type type, ferry_reduction op,
                                  const ferry_message_options *options, ferry_request **request)
{
    order o =
        order_of(COLLECTIVE_REDUCE_SCATTER, comm, dst, dst_offset, src, src_offset, count, type);
    o.reduction = op;
    return run(&o, options, request);
}

ferry_status ferry_all_to_all(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                              ferry_buffer *src, size_t src_offset, size_t count, ferry_type type,
                              const ferry_message_options *options, ferry_request **request)
{
    order o = order_of(COLLECTIVE_ALL_TO_ALL, comm, dst, dst_offset, src, src_offset, count, type);
    return run(&o, options, request);
}

ferry_status ferry_barrier(ferry_comm *comm, const ferry_message_options *options,
                           ferry_request **request)
{
    return run(&(order){.ranks = comm, .kind = COLLECTIVE_BARRIER}, options, request);
}
