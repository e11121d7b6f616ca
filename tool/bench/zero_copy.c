/* The zero-copy baseline: one kernel writes mapped host memory while another reads it. */
#include <stdio.h>

#include "backend/cuda/driver.h"
#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "tool/bench/baselines.h"
#include "tool/bench/kernels/words.h"

enum { SETTING_BLOCKS, SETTING_TILE };
enum { WRITER, READER };
enum { FEWEST_BLOCKS = 4, MAX_BLOCKS = 64, MAX_TILES = 16384 };

#define MIN_TILE (4 * KIB)
#define MAX_TILE (256 * KIB)

static ferry_status run_kernels(const contender *entry, size_t shift)
{
    baselines *self = entry->state;
    const course *on = self->course;
    lane *out = &on->from->out;
    lane *in = &on->to->in;
    launch what = {
        .kernel = LANE_WRITER,
        .groups = entry->setting[SETTING_BLOCKS],
        .dst = self->mapped_staging[WRITER],
        .src = on->src_native,
        .aux = self->mapped_flags[WRITER],
        .args = {.src_offset = shift, .size = on->size},
    };
    what.args.word[WORD_TOKEN] = ++self->token;
    what.args.word[WORD_TILE] = entry->setting[SETTING_TILE];
    /* The writer goes first and never waits, so the pair ends even if it runs one by one. */
    TRY(out->ops->launch(out, &what));

    what.kernel = LANE_READER;
    what.dst = on->dst_native;
    what.src = self->mapped_staging[READER];
    what.aux = self->mapped_flags[READER];
    TRY(in->ops->launch(in, &what));
    return in->ops->finish(in);
}

static ferry_status device_address(const pinned *memory, void **address)
{
    CUdeviceptr mapped;
    TRY(CUDA_CALL(MemHostGetDevicePointer, &mapped, memory->bytes, 0));
    *address = (void *)mapped; /* NOLINT(performance-no-int-to-ptr): the driver's own type. */
    return FERRY_OK;
}

/* Also lowers `most_blocks` to one a multiprocessor, so that readers cannot crowd writers out. */
static ferry_status map_for(baselines *self, const lane *side, int role, size_t *most_blocks)
{
    CUdevice device;
    int processors;
    TRY(cuda_lane_enter(side));
    TRY(CUDA_CALL(CtxGetDevice, &device));
    TRY(CUDA_CALL(DeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                  device));
    *most_blocks = min_size(*most_blocks, (size_t)processors);
    TRY(device_address(&self->staging, &self->mapped_staging[role]));
    return device_address(&self->flags, &self->mapped_flags[role]);
}

static ferry_status add_tile(baselines *self, size_t tile, size_t most_blocks, race *heat)
{
    size_t useful = min_size(most_blocks, divide_up(self->course->size, tile));
    for (size_t blocks = FEWEST_BLOCKS;; blocks *= 2) {
        contender entry = course_contender(BASELINE_ZERO_COPY, run_kernels, self);
        entry.setting[SETTING_BLOCKS] = min_size(blocks, useful);
        entry.setting[SETTING_TILE] = tile;
        snprintf(entry.timing.variant, sizeof entry.timing.variant, "%zu x %s",
                 entry.setting[SETTING_BLOCKS], text_of_size(tile).text);
        TRY(race_add(heat, &entry));
        if (blocks >= useful)
            return FERRY_OK;
    }
}

ferry_status zero_copy_add_variants(baselines *self, race *heat)
{
    const course *on = self->course;
    lane *out = &on->from->out;
    lane *in = &on->to->in;
    if (out->api != FERRY_API_CUDA || in->api != FERRY_API_CUDA ||
        !lane_has_kernel(out, LANE_WRITER) || !lane_has_kernel(in, LANE_READER))
        return FERRY_OK;

    size_t tile = MIN_TILE;
    while (tile < MAX_TILE && divide_up(on->size, tile) > MAX_TILES)
        tile *= 4;
    size_t most_blocks = MAX_BLOCKS;
    TRY(pinned_alloc(&self->flags, on->from, on->to, divide_up(on->size, tile) * TILE_FLAG_BYTES));
    TRY(map_for(self, out, WRITER, &most_blocks));
    TRY(map_for(self, in, READER, &most_blocks));
    do {
        TRY(add_tile(self, tile, most_blocks, heat));
        tile *= 4;
    } while (tile <= min_size(on->size, MAX_TILE));
    return FERRY_OK;
}
