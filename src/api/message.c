/* Sending and receiving, and groups of calls. */
#include "api/arguments.h"
#include "comm/call.h"
#include "layout/overlap.h"

typedef struct envelope {
    ferry_comm *ranks;
    ferry_buffer *buffer;
    bool sends;
    int peer, tag;
} envelope;

static ferry_status describe(const envelope *to, const ferry_region *region, copy_desc *out)
{
    ferry_region known;
    const allocation *own = &to->buffer->memory.view;
    const allocation *remote = comm_remote(to->ranks);
    TRY(read_region(region, &known));
    *(to->sends ? &known.dst : &known.src) = (ferry_strides){0};
    return to->sends ? copy_desc_of_region(remote, own, &known, out)
                     : copy_desc_of_region(own, remote, &known, out);
}

/* `out` is the message's step, which owns its layout. */
static ferry_status read_message(const envelope *to, const ferry_region *region,
                                 const ferry_message_options *known, step *out)
{
    TRY(check_comm_buffer(to->ranks, to->buffer, "the buffer"));
    TRY(check_rank(to->ranks, to->peer, "the peer"));
    if (known->compression == FERRY_COMPRESS_ON && !plan_can_compress(known->type))
        return fail(FERRY_INVALID,
                    "compression is forced on, but the type is not bf16, fp16 or fp32");
    *out = (step){.kind = to->sends ? STEP_SEND : STEP_RECEIVE, .peer = to->peer, .tag = to->tag};
    return describe(to, region, &out->desc);
}

static ferry_status start_message(const envelope *to, const ferry_region *region,
                                  const ferry_message_options *options, ferry_request **request)
{
    ferry_message_options known;
    step only;
    TRY(read_message_options(to->ranks, options, &known));
    TRY(read_message(to, region, &known, &only));
    return call_messages(to->ranks, &only, 1, &known, request);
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
    return start_message(&(envelope){comm, src, true, peer, tag}, region, options, request);
}

ferry_status ferry_receive_region(ferry_comm *comm, ferry_buffer *dst, const ferry_region *region,
                                  int peer, int tag, const ferry_message_options *options,
                                  ferry_request **request)
{
    return start_message(&(envelope){comm, dst, false, peer, tag}, region, options, request);
}

ferry_status ferry_send_receive(ferry_comm *comm, ferry_buffer *dst, size_t dst_offset,
                                size_t dst_size, int from, ferry_buffer *src, size_t src_offset,
                                size_t src_size, int to, int tag,
                                const ferry_message_options *options, ferry_request **request)
{
    ferry_message_options known;
    ferry_region received = one_row(dst_offset, dst_size);
    ferry_region sent = one_row(src_offset, src_size);
    step both[2];
    TRY(read_message_options(comm, options, &known));
    TRY(read_message(&(envelope){comm, dst, false, from, tag}, &received, &known, &both[0]));
    TRY(read_message(&(envelope){comm, src, true, to, tag}, &sent, &known, &both[1]));
    if (copy_desc_writes_into(&both[0].desc, &both[1].desc, SIDE_SRC))
        return fail(FERRY_INVALID, "the source and destination ranges overlap");
    return call_messages(comm, both, COUNT_OF(both), &known, request);
}

ferry_status ferry_group_start(void)
{
    call_group_start();
    return FERRY_OK;
}

ferry_status ferry_group_end(void)
{
    return call_group_end();
}
