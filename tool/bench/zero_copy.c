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

static ferry_status run_kernels(const variant *entry, size_t shift)
{
    baselines *self = entry->state;
    const bench_buffers *on = self->buffers;
    raw_queue *out = &on->from->out;
    raw_queue *in = &on->to->in;
    launch what = {
        .kernel = BENCH_KERNEL_WRITER,
        .groups = entry->setting[SETTING_BLOCKS],
        .dst = self->mapped_staging[WRITER],
        .src = on->src_native,
        .aux = self->mapped_flags[WRITER],
        .args = {.src_offset = shift, .size = on->size},
    };
    what.args.word[WORD_TOKEN] = ++self->token;
    what.args.word[WORD_TILE] = entry->setting[SETTING_TILE];
    /*
     * The writer kernel is launched first and never waits, so both finish even if they cannot
     * overlap.
     */
    TRY(out->ops->launch(out, &what));

    what.kernel = BENCH_KERNEL_READER;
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

/* Also lowers `max_blocks` to one per multiprocessor, so that readers cannot starve the writers. */
static ferry_status map_for(baselines *self, const raw_queue *side, int role, size_t *max_blocks)
{
    CUdevice device;
    int processors;
    TRY(cuda_raw_queue_enter(side));
    TRY(CUDA_CALL(CtxGetDevice, &device));
    TRY(CUDA_CALL(DeviceGetAttribute, &processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                  device));
    *max_blocks = min_size(*max_blocks, (size_t)processors);
    TRY(device_address(&self->staging, &self->mapped_staging[role]));
    return device_address(&self->flags, &self->mapped_flags[role]);
}

static ferry_status add_tile(baselines *self, size_t tile, size_t max_blocks, timer *sweep)
{
    size_t useful = min_size(max_blocks, divide_up(self->buffers->size, tile));
    for (size_t blocks = FEWEST_BLOCKS;; blocks *= 2) {
        variant entry = flat_variant(BASELINE_ZERO_COPY, run_kernels, self);
        entry.setting[SETTING_BLOCKS] = min_size(blocks, useful);
        entry.setting[SETTING_TILE] = tile;
        snprintf(entry.timing.label, sizeof entry.timing.label, "%zu x %s",
                 entry.setting[SETTING_BLOCKS], text_of_size(tile).text);
        TRY(timer_add(sweep, &entry));
        if (blocks >= useful)
            return FERRY_OK;
    }
}

ferry_status zero_copy_add_variants(baselines *self, timer *sweep)
{
    const bench_buffers *on = self->buffers;
    raw_queue *out = &on->from->out;
    raw_queue *in = &on->to->in;
    if (out->api != FERRY_API_CUDA || in->api != FERRY_API_CUDA ||
        !raw_queue_has_kernel(out, BENCH_KERNEL_WRITER) ||
        !raw_queue_has_kernel(in, BENCH_KERNEL_READER))
        return FERRY_OK;

    size_t tile = MIN_TILE;
    while (tile < MAX_TILE && divide_up(on->size, tile) > MAX_TILES)
        tile *= 4;
    size_t max_blocks = MAX_BLOCKS;
    TRY(pinned_alloc(&self->flags, on->from, on->to, divide_up(on->size, tile) * TILE_FLAG_BYTES));
    TRY(map_for(self, out, WRITER, &max_blocks));
    TRY(map_for(self, in, READER, &max_blocks));
    do {
        TRY(add_tile(self, tile, max_blocks, sweep));
        tile *= 4;
    } while (tile <= min_size(on->size, MAX_TILE));
    return FERRY_OK;
}
