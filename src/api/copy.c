/* Contiguous copies: checking what the caller asks, then running it as a request. */
#include "api/choose.h"
#include "api/request.h"
#include "engine/progress.h"

static ferry_status check_range(const ferry_buffer *buffer, size_t offset, size_t size,
                                const char *role)
{
    if (size > SIZE_MAX - offset)
        return fail(FERRY_INVALID, "the %s range overflows: %zu bytes at offset %zu", role, size,
                    offset);
    if (offset + size > buffer->size)
        return fail(FERRY_INVALID,
                    "the %s range is past the end: %zu bytes at offset %zu, in a buffer of %zu",
                    role, size, offset, buffer->size);
    return FERRY_OK;
}

static ferry_status check_apart(const job *work)
{
    uintptr_t to = work->dst->address + work->dst_offset;
    uintptr_t from = work->src->address + work->src_offset;
    if (work->dst->space == work->src->space && to < from + work->size && from < to + work->size)
        return fail(FERRY_INVALID, "the source and destination ranges overlap");
    return FERRY_OK;
}

static ferry_status describe_job(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                                 size_t src_offset, size_t size, job *out)
{
    TRY(check_buffers(dst, src));
    TRY(check_range(dst, dst_offset, size, "destination"));
    TRY(check_range(src, src_offset, size, "source"));
    *out = (job){&dst->memory.view, &src->memory.view, dst_offset, src_offset, size};
    return check_apart(out);
}

ferry_status ferry_copy(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src, size_t src_offset,
                        size_t size, const ferry_copy_options *options)
{
    job work;
    ferry_copy_options known;
    ferry_request *request;
    TRY(describe_job(dst, dst_offset, src, src_offset, size, &work));
    TRY(read_copy_options(options, &known));
    TRY(request_create(dst, src, &work, &known, &request));
    ferry_status status = request_run(request);
    if (status == FERRY_OK && known.report)
        status = ferry_request_report(request, known.report);
    request_drop(request);
    return status;
}

ferry_status ferry_copy_async(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                              size_t src_offset, size_t size, const ferry_copy_options *options,
                              ferry_request **request)
{
    job work;
    ferry_copy_options known;
    ferry_request *started;
    TRY(describe_job(dst, dst_offset, src, src_offset, size, &work));
    TRY(read_copy_options(options, &known));
    TRY(progress_start(dst->header.context->engine->background));
    TRY(request_create(dst, src, &work, &known, &started));
    request_launch(started);

    /* A caller who keeps no request hears of a failure now or never. */
    transfer *t = &started->transfer;
    ferry_status status = !request && transfer_ended(t) ? transfer_result(t) : FERRY_OK;
    if (request)
        *request = started;
    else
        request_drop(started);
    return status;
}
