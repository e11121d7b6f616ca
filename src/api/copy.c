/* Copies that run once: of a range, a region or a list of blocks. */
#include <gpuferry/cuda.h>

#include "engine/progress.h"
#include "engine/request.h"
#include "select/select.h"

/* Both take over the cargo. */
static ferry_status copy_now(cargo *load, const ferry_copy_options *options)
{
    ferry_request *request;
    TRY(request_create(load, options, &request));
    ferry_status status = request_run(request);
    if (status == FERRY_OK && request->report_to)
        status = ferry_request_report(request, request->report_to);
    request_drop(request);
    return status;
}

static ferry_status copy_later(cargo *load, const ferry_copy_options *options, ferry_request **out)
{
    ferry_request *request;
    ferry_status status = progress_start(load->dst->header.context->engine->background);
    if (status != FERRY_OK) {
        copy_desc_free(load);
        return status;
    }
    TRY(request_create(load, options, &request));
    request_launch(request);
    if (out) {
        *out = request;
        return FERRY_OK;
    }
    /* A caller who keeps no request hears of a failure now or never. */
    if (transfer_ended(&request->transfer))
        status = transfer_result(&request->transfer);
    request_drop(request);
    return status;
}

ferry_status ferry_copy(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src, size_t src_offset,
                        size_t size, const ferry_copy_options *options)
{
    cargo load;
    TRY(copy_desc_of_range(dst, dst_offset, src, src_offset, size, &load));
    return copy_now(&load, options);
}

ferry_status ferry_copy_async(ferry_buffer *dst, size_t dst_offset, ferry_buffer *src,
                              size_t src_offset, size_t size, const ferry_copy_options *options,
                              ferry_request **request)
{
    cargo load;
    TRY(copy_desc_of_range(dst, dst_offset, src, src_offset, size, &load));
    return copy_later(&load, options, request);
}

ferry_status ferry_copy_region(ferry_buffer *dst, ferry_buffer *src, const ferry_region *region,
                               const ferry_copy_options *options)
{
    cargo load;
    TRY(copy_desc_of_region(dst, src, region, &load));
    return copy_now(&load, options);
}

static ferry_status wrap_side(ferry_context *context, ferry_api api, void *pointer,
                              const ferry_region *region, side which, ferry_buffer **out)
{
    size_t size;
    TRY(region_reach(region, which, &size));
    if (api == FERRY_API_CUDA)
        return ferry_buffer_wrap_cuda(context, pointer, size, NULL, out);
    if (api == FERRY_API_HOST)
        return ferry_buffer_wrap_host(context, pointer, size, NULL, out);
    return fail(FERRY_INVALID, "a pointer's API is FERRY_API_HOST or FERRY_API_CUDA, not %d", api);
}

ferry_status ferry_copy_pointers(ferry_context *context, ferry_api dst_api, void *dst,
                                 ferry_api src_api, const void *src, const ferry_region *region,
                                 const ferry_copy_options *options)
{
    ferry_buffer *to = NULL;
    ferry_buffer *from = NULL;
    ferry_region known;
    TRY(read_region(region, &known));
    TRY(wrap_side(context, dst_api, dst, &known, SIDE_DST, &to));
    ferry_status status = wrap_side(context, src_api, (void *)src, &known, SIDE_SRC, &from);
    if (status == FERRY_OK)
        status = ferry_copy_region(to, from, region, options);
    ferry_buffer_release(from);
    ferry_buffer_release(to);
    return status;
}

ferry_status ferry_copy_cuda(ferry_context *context, void *dst, const void *src, size_t size,
                             const ferry_copy_options *options)
{
    ferry_region row = {.size = sizeof row, .row_bytes = size, .rows = 1, .slices = 1};
    return ferry_copy_pointers(context, FERRY_API_CUDA, dst, FERRY_API_CUDA, src, &row, options);
}

ferry_status ferry_copy_region_async(ferry_buffer *dst, ferry_buffer *src,
                                     const ferry_region *region, const ferry_copy_options *options,
                                     ferry_request **request)
{
    cargo load;
    TRY(copy_desc_of_region(dst, src, region, &load));
    return copy_later(&load, options, request);
}

ferry_status ferry_copy_blocks(ferry_buffer *dst, ferry_buffer *src, const ferry_block *blocks,
                               size_t count, const ferry_copy_options *options)
{
    cargo load;
    TRY(copy_desc_of_blocks(dst, src, blocks, count, &load));
    return copy_now(&load, options);
}

ferry_status ferry_copy_blocks_async(ferry_buffer *dst, ferry_buffer *src,
                                     const ferry_block *blocks, size_t count,
                                     const ferry_copy_options *options, ferry_request **request)
{
    cargo load;
    TRY(copy_desc_of_blocks(dst, src, blocks, count, &load));
    return copy_later(&load, options, request);
}
