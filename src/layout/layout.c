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
