#include "layout/layout.h"

void layout_describe(const copy_layout *layout, kernel_args *args)
{
    args->word[PACK_BLOCKS] = layout->block_count;
    args->word[PACK_ROW_BYTES] = layout->row_bytes;
    args->word[PACK_ROWS] = layout->rows;
    args->word[PACK_SRC_ROW_PITCH] = layout->row_pitch[SIDE_SRC];
    args->word[PACK_SRC_SLICE_PITCH] = layout->slice_pitch[SIDE_SRC];
    args->word[PACK_DST_ROW_PITCH] = layout->row_pitch[SIDE_DST];
    args->word[PACK_DST_SLICE_PITCH] = layout->slice_pitch[SIDE_DST];
}

pack_run layout_run_at(const copy_layout *layout, size_t position)
{
    if (layout->block_count)
        return pack_block_run(layout->blocks +
                                  pack_block_at(layout->blocks, layout->block_count, position),
                              position);
    kernel_args args;
    layout_describe(layout, &args);
    return pack_row_run(&args, position);
}

#define HOST_TILE (64 * KIB)
enum { WARP = 32, WARP_TILE = 4096, MAX_GROUPS = 1 << 22 };

/* Subgroups as wide as a run, so that neighbouring work-items touch neighbouring bytes. */
void layout_divide_work(const copy_layout *layout, const endpoint *at, launch *call)
{
    size_t subgroup = 1;
    size_t tile = HOST_TILE;
    size_t subgroups_per_group = 1;
    if (!endpoint_can(at, CAN_BE_DEREFERENCED)) {
        while (subgroup < WARP && subgroup * sizeof(u32) < layout->mean_run)
            subgroup *= 2;
        tile = layout->mean_run < WARP_TILE / 4 ? layout->mean_run : WARP_TILE;
        subgroups_per_group = KERNEL_GROUP_SIZE / subgroup;
    }
    call->args.word[PACK_SUBGROUP] = subgroup;
    call->args.word[PACK_TILE] = tile;
    call->groups =
        (uint32_t)min_size(divide_up(call->args.size, tile * subgroups_per_group), MAX_GROUPS);
}
