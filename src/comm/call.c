#include "comm/call.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "engine/streams.h"
#include "route/route.h"
#include "select/select.h"

/* The calls that the end of this thread's group waits for. */
static _Thread_local struct {
    size_t depth;
    call *first, **last;
} group;

ferry_status call_check(ferry_comm *ranks, const ferry_message_options *given,
                        ferry_message_options *known)
{
    TRY(handle_check_open(ranks, HANDLE_COMM, "the communicator"));
    TRY(read_options(given, known, sizeof *known, "ferry_message_options"));
    if (known->reserved || known->flags & ~FERRY_MESSAGE_ONLY_WAIT ||
        (unsigned)known->type > FERRY_TYPE_INT64 ||
        (unsigned)known->compression > FERRY_COMPRESS_OFF)
        return fail(FERRY_INVALID,
                    "ferry_message_options has an unknown flag, type or compression");
    return check_stream(&known->stream, "the stream");
}

ferry_status call_check_buffer(const ferry_comm *ranks, const ferry_buffer *buffer,
                               const char *role)
{
    TRY(handle_check(buffer, HANDLE_BUFFER, role));
    if (buffer->header.context != ranks->header.context)
        return fail(FERRY_INVALID, "%s and the communicator belong to different contexts", role);
    return FERRY_OK;
}

ferry_status call_check_rank(const ferry_comm *ranks, int rank, const char *role)
{
    if (rank < 0 || rank >= ranks->size)
        return fail(FERRY_INVALID, "%s is %d, but the ranks are 0 to %d", role, rank,
                    ranks->size - 1);
    return FERRY_OK;
}

static void drop(call *self)
{
    if (--self->refcount > 0)
        return;
    ferry_comm *ranks = self->ranks;
    free(self);
    comm_handle_drop(ranks);
}

static void release_buffers(call *self)
{
    copy_desc_free(&self->load);
    for (size_t i = 0; i < CALL_BUFFERS; i++) {
        if (self->buffers[i])
            buffer_drop(self->buffers[i]);
    }
}

static void on_drained(operation *op)
{
    call *self = (call *)((char *)op - offsetof(call, op));
    if (!op->ended) {
        self->report.seconds = (double)(clock_ns() - self->started_at) / NS_PER_S;
        self->report.wire_bytes = op->wire_bytes;
    }
    release_buffers(self);
    op->ended = true;
    drop(self);
}

ferry_status call_create(ferry_comm *ranks, const ferry_message_options *options, size_t step_count,
                         call **out)
{
    call *self = calloc(1, sizeof *self + step_count * sizeof(step));
    if (!self)
        return fail(FERRY_NO_MEMORY, "no memory for a call");
    self->header = handle_new(HANDLE_CALL, ranks->header.context);
    self->refcount = 1;
    self->ranks = ranks;
    self->options = *options;
    self->started_at = clock_ns();
    self->op.steps = self->steps;
    self->op.step_count = step_count;
    self->op.type = options->type;
    self->op.on_drained = on_drained;
    ranks->refcount++;
    *out = self;
    return FERRY_OK;
}

void call_hold_buffer(call *self, size_t index, ferry_buffer *buffer)
{
    self->buffers[index] = buffer;
    if (buffer)
        buffer_hold(buffer);
}

/* The codec is proven on a device as for a copy within it. Only forced compression waits for that.
 */
static ferry_status open_codec(const call *self, const allocation *memory)
{
    ferry_context *context = self->header.context;
    copy_desc desc = {.dst = memory, .src = memory, .size = self->report.bytes};
    ferry_copy_options options = {.type = self->op.type, .compression = self->options.compression};
    if (options.compression == FERRY_COMPRESS_ON) {
        plan unused;
        return choose_plan(context, &desc, &options, WAIT_IF_FORCED, &unused);
    }
    candidate_set found;
    TRY(list_candidates(context, &desc, &options, &found));
    pair_request(context->pairs, found.which, found.unproven & PROTOCOL_BIT(PROTOCOL_COMPRESSED));
    if (found.candidates[PROTOCOL_COMPRESSED].obstacle)
        return FERRY_UNSUPPORTED;
    return route_open(PROTOCOL_COMPRESSED, memory, memory);
}

static ferry_status settle_compression(call *self)
{
    ferry_compression requested = self->options.compression;
    self->op.compression = FERRY_COMPRESS_OFF;
    if (requested == FERRY_COMPRESS_OFF || !plan_can_compress(self->op.type) ||
        self->ranks->size == 1 ||
        (requested == FERRY_COMPRESS_AUTO && self->report.bytes < MIN_COMPRESSED_SIZE))
        return FERRY_OK;
    for (size_t i = 0; i < CALL_BUFFERS; i++) {
        ferry_status status =
            self->buffers[i] ? open_codec(self, &self->buffers[i]->memory.view) : FERRY_OK;
        if (status != FERRY_OK)
            return requested == FERRY_COMPRESS_ON ? status : FERRY_OK;
    }
    self->op.compression = requested;
    return FERRY_OK;
}

static ferry_status record_stream_event(engine *e, stream_dep *dep)
{
    if (dep->capturing)
        return fail(FERRY_UNSUPPORTED, "a call on a communicator cannot be captured into a graph");
    TRY(queue_pool_take(e, dep->endpoint, QUEUE_STREAM_EVENT, &dep->pooled));
    ferry_status status = dep->endpoint->backend->stream_signal(dep->endpoint, dep->stream,
                                                                dep->pooled->stream_event);
    if (status != FERRY_OK)
        queue_pool_give_back(dep->pooled, false);
    return status;
}

static bool names_two_streams(const ferry_stream *stream, const allocation *a, const allocation *b)
{
    const backend *ops = backend_of(stream->api);
    owner first;
    owner second;
    bool capturing;
    return ops->stream_inspect(stream->handle, a->endpoint, &first, &capturing) == FERRY_OK &&
           ops->stream_inspect(stream->handle, b->endpoint, &second, &capturing) == FERRY_OK &&
           first.native_context != second.native_context;
}

/* A default stream is that of the buffer which is of its API, be that source or destination. */
static ferry_status find_streams_memory(const call *self, const allocation **out)
{
    const ferry_stream *stream = &self->options.stream;
    const allocation *near = NULL;
    for (size_t i = 0; i < CALLERS_BUFFERS; i++) {
        const allocation *each = self->buffers[i] ? &self->buffers[i]->memory.view : NULL;
        if (!each || each->endpoint->backend->api != stream->api)
            continue;
        if (near && near->endpoint != each->endpoint && names_two_streams(stream, near, each))
            return fail(FERRY_INVALID, "the buffers are in two contexts, each with a default "
                                       "stream of its own: name one stream that orders both");
        near = each;
    }
    *out = near ? near : &self->ranks->remote.memory.view;
    return FERRY_OK;
}

static ferry_status add_stream_dep(call *self)
{
    engine *e = self->header.context->engine;
    const allocation *near;
    if (self->options.stream.api == FERRY_API_NONE)
        return FERRY_OK;
    TRY(find_streams_memory(self, &near));
    TRY(run_resolve_stream(e, &self->options.stream, near, &self->op.dep));
    ferry_status status = record_stream_event(e, &self->op.dep);
    if (status != FERRY_OK)
        endpoint_release(e, self->op.dep.endpoint);
    return status;
}

ferry_status call_run(call *self, ferry_request **request)
{
    ferry_status status = settle_compression(self);
    if (status == FERRY_OK)
        status = add_stream_dep(self);
    if (status != FERRY_OK) {
        release_buffers(self);
        drop(self);
        return status;
    }
    bool waits = !request || (self->options.stream.api != FERRY_API_NONE &&
                              !(self->options.flags & FERRY_MESSAGE_ONLY_WAIT));
    self->refcount++;
    comm_start(self->ranks->inner, &self->op, waits && group.depth == 0);
    if (waits && group.depth > 0) {
        self->refcount++;
        *(group.first ? group.last : &group.first) = self;
        group.last = &self->next_in_group;
    } else if (waits) {
        status = call_wait(self, NO_DEADLINE);
    }
    if (request && status == FERRY_OK)
        *request = (ferry_request *)self;
    else
        drop(self);
    return status;
}

ferry_status ferry_group_start(void)
{
    group.depth++;
    return FERRY_OK;
}

ferry_status ferry_group_end(void)
{
    if (group.depth == 0)
        return fail(FERRY_INVALID, "no group is open on this thread");
    if (--group.depth > 0)
        return FERRY_OK;
    ferry_status first_failure = FERRY_OK;
    while (group.first) {
        call *each = group.first;
        group.first = each->next_in_group;
        char before[ERROR_TEXT_SIZE];
        memcpy(before, error_text(), sizeof before);
        ferry_status status = call_wait(each, NO_DEADLINE);
        drop(each);
        if (first_failure == FERRY_OK)
            first_failure = status;
        else
            error_set("%s", before);
    }
    return first_failure;
}

bool is_call(const ferry_request *request)
{
    return request && (uintptr_t)request % _Alignof(handle) == 0 &&
           ((const handle *)request)->kind == HANDLE_CALL;
}

ferry_status call_wait(call *self, int64_t deadline)
{
    if (handle_is_forked(&self->header))
        return handle_check(self, HANDLE_CALL, "the request");
    return comm_wait(self->ranks->inner, &self->op, deadline);
}

ferry_status call_test(call *self, bool *done)
{
    TRY(check_given(done, "the place for the answer"));
    ferry_status status = call_wait(self, 0);
    *done = status != FERRY_TIMEOUT;
    return *done ? status : FERRY_OK;
}

ferry_status call_report(call *self, ferry_report *report)
{
    ferry_report known = {.bytes = self->report.bytes};
    if (self->op.ended)
        known = self->report;
    return write_result(report, &known, sizeof known, "ferry_report");
}

void call_release(call *self)
{
    if (handle_is_forked(&self->header))
        return;
    self->header.kind = 0;
    drop(self);
}
