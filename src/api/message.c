/* Sending and receiving. */
#include "comm/call.h"

typedef struct envelope {
    ferry_comm *ranks;
    ferry_buffer *buffer;
    bool sends;
    int peer, tag;
} envelope;

static ferry_status describe(const envelope *to, const ferry_region *region, cargo *out)
{
    ferry_region known;
    ferry_buffer *remote = &to->ranks->remote;
    TRY(check_given(region, "the region"));
    TRY(read_options(region, &known, sizeof known, "ferry_region"));
    known.size = sizeof known;
    *(to->sends ? &known.dst : &known.src) = (ferry_strides){0};
    return to->sends ? copy_desc_of_region(remote, to->buffer, &known, out)
                     : copy_desc_of_region(to->buffer, remote, &known, out);
}

static ferry_status post(const envelope *to, const ferry_region *region,
                         const ferry_message_options *options, ferry_request **request)
{
    ferry_message_options known;
    cargo load;
    call *self;
    TRY(call_check(to->ranks, options, &known));
    TRY(call_check_buffer(to->ranks, to->buffer, "the buffer"));
    TRY(call_check_rank(to->ranks, to->peer, "the peer"));
    if (known.compression == FERRY_COMPRESS_ON && !plan_can_compress(known.type))
        return fail(FERRY_INVALID,
                    "compression is forced on, but the type is not bf16, fp16 or fp32");
    TRY(describe(to, region, &load));
    ferry_status status = call_create(to->ranks, &known, 1, &self);
    if (status != FERRY_OK) {
        copy_desc_free(&load);
        return status;
    }
    self->load = load;
    self->steps[0] = (step){.sends = to->sends, .peer = to->peer, .desc = load.desc};
    self->op.channel = CHANNEL_USER;
    self->op.tag = to->tag;
    self->report.bytes = load.desc.size;
    call_hold_buffer(self, 0, to->buffer);
    return call_run(self, request);
}

static ferry_region one_row(size_t offset, size_t size)
{
    return (ferry_region){sizeof(ferry_region), size, 1, 1, {.offset = offset}, {.offset = offset}};
}

ferry_status ferry_send(ferry_comm *comm, ferry_buffer *src, size_t offset, size_t size, int peer,
                        int tag, const ferry_message_options *options, ferry_request **request)
{
    ferry_region row = one_row(offset, size);
    return ferry_send_region(comm, src, &row, peer, tag, options, request);
}

ferry_status ferry_receive(ferry_comm *comm, ferry_buffer *dst, size_t offset, size_t size,
                           int peer, int tag, const ferry_message_options *options,
                           ferry_request **request)
{
    ferry_region row = one_row(offset, size);
    return ferry_receive_region(comm, dst, &row, peer, tag, options, request);
}

ferry_status ferry_send_region(ferry_comm *comm, ferry_buffer *src, const ferry_region *region,
                               int peer, int tag, const ferry_message_options *options,
                               ferry_request **request)
{
    return post(&(envelope){comm, src, true, peer, tag}, region, options, request);
}

ferry_status ferry_receive_region(ferry_comm *comm, ferry_buffer *dst, const ferry_region *region,
                                  int peer, int tag, const ferry_message_options *options,
                                  ferry_request **request)
{
    return post(&(envelope){comm, dst, false, peer, tag}, region, options, request);
}
