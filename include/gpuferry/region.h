/**
 * @defgroup gpuferry_region Regions and block lists
 * Copies of strided regions and of lists of blocks. They take the options of ferry_copy(), and keep
 * its rules. Nothing moves if any part lies outside its buffer, if destinations overlap, or if a
 * destination overlaps a source. Regions that only interleave do not overlap.
 * @{
 */
#ifndef GPUFERRY_REGION_H
#define GPUFERRY_REGION_H

#include <gpuferry.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Where a region lies in one buffer, in bytes. A pitch of 0 means no gap. */
typedef struct ferry_strides {
    size_t offset;      /**< of the first row */
    size_t row_pitch;   /**< at least a row */
    size_t slice_pitch; /**< at least from a slice's first byte to past its last */
} ferry_strides;

/** `slices` slices of `rows` rows of `row_bytes` bytes. A 2-D region has one slice: 0 is empty. */
typedef struct ferry_region {
    size_t size;
    size_t row_bytes;
    size_t rows;
    size_t slices;
    ferry_strides dst;
    ferry_strides src;
} ferry_region;

/** As ferry_copy(), for a strided region. */
ferry_status ferry_copy_region(ferry_buffer *dst, ferry_buffer *src, const ferry_region *region,
                               const ferry_copy_options *options);

/** As ferry_copy_async(), for a strided region. */
ferry_status ferry_copy_region_async(ferry_buffer *dst, ferry_buffer *src,
                                     const ferry_region *region, const ferry_copy_options *options,
                                     ferry_request **request);

/**
 * ferry_copy_region() between two pointers, which it wraps for the length of the call. Each is of
 * FERRY_API_HOST or FERRY_API_CUDA.
 */
ferry_status ferry_copy_pointers(ferry_context *context, ferry_api dst_api, void *dst,
                                 ferry_api src_api, const void *src, const ferry_region *region,
                                 const ferry_copy_options *options);

/** One block of a list, of any size (0 too) and alignment. Sources may overlap each other. */
typedef struct ferry_block {
    size_t dst_offset;
    size_t src_offset;
    size_t size;
} ferry_block;

/** The most blocks in one list. */
#define FERRY_MAX_BLOCKS ((size_t)1 << 24)

/**
 * As ferry_copy(), for `count` blocks. The list is read during the call only. A refusal names the
 * block by its index.
 */
ferry_status ferry_copy_blocks(ferry_buffer *dst, ferry_buffer *src, const ferry_block *blocks,
                               size_t count, const ferry_copy_options *options);

/** As ferry_copy_async(), for `count` blocks. The list is read during the call only. */
ferry_status ferry_copy_blocks_async(ferry_buffer *dst, ferry_buffer *src,
                                     const ferry_block *blocks, size_t count,
                                     const ferry_copy_options *options, ferry_request **request);

/** @} */

#ifdef __cplusplus
}
#endif

#endif
