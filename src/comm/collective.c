#include "comm/collective.h"

#include <stdlib.h>

#include "comm/call.h"
#include "comm/internal.h"
#include "route/reduce.h"

unsigned collective_next_number(communicator *c)
{
    return c->collectives_called++;
}

static bool device_can_reduce(const collective_args *args)
{
    const allocation *input = range_memory(&args->input);
    const allocation *result = args->result.buffer ? range_memory(&args->result) : NULL;
    if (input->kernels_may_not_read ||
        (result && (result->endpoint != input->endpoint || result->kernels_may_not_read ||
                    result->kernels_may_not_write)))
        return false;
    return reduce_open(input->endpoint, args->type) == FERRY_OK;
}

/* Holds `*out` for the caller. Scratch in the application's own context is not cached, since the
 * application may destroy that context. */
static ferry_status take_scratch(ferry_comm *ranks, endpoint *at, size_t size, ferry_buffer **out)
{
    pthread_mutex_lock(&ranks->scratch_lock);
    ferry_buffer *kept = ranks->scratch;
    bool fits = kept && kept->memory.view.endpoint == at && kept->memory.view.size >= size;
    ferry_status status =
        fits ? FERRY_OK : buffer_allocate_on(ranks->header.context, at, size, &kept);
    if (status == FERRY_OK) {
        buffer_hold(kept);
        *out = kept;
        if (at->life == ENDPOINT_BORROWED) {
            buffer_release(kept);
        } else if (!fits) {
            buffer_release(ranks->scratch);
            ranks->scratch = kept;
        }
    }
    pthread_mutex_unlock(&ranks->scratch_lock);
    return status;
}

static step step_of(const collective_args *args, const buffer_range areas[AREA_COUNT],
                    const action *what)
{
    const allocation *remote = &args->ranks->remote;
    const buffer_range *data = &areas[what->data.in];
    const allocation *own = what->size ? range_memory(data) : remote;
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
            (reduction){range_memory(operand), operand->offset + what->operand.offset, args->type,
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
        TRY(take_scratch(args->ranks, range_memory(&args->input)->endpoint, rounds->scratch_size,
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

ferry_status collective_run(collective_args *args, const ferry_message_options *options,
                            ferry_request **request)
{
    schedule rounds;
    args->on_host = collective_reduces(args) && args->count > 0 && args->ranks->size > 1 &&
                    !device_can_reduce(args);
    schedule_spec spec = {.call = args->kind,
                          .rank = args->ranks->rank,
                          .size = args->ranks->size,
                          .root = args->root,
                          .ring = args->ranks->ring_order,
                          .count = args->count,
                          .element_size = element_size(args->type),
                          .in_place = args->in_place};
    TRY(schedule_build(&spec, &rounds));
    ferry_status status = start(args, &rounds, options, request);
    free(rounds.actions);
    return status;
}
