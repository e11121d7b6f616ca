#include "tool/bench/baselines.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cuda/driver.h"
#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

/* From here up, runs and checks that the CPU carries would take most of the bench's time. */
#define COSTLY_SIZE (64 * MIB)

static ferry_status read_source(const course *on, void *host, size_t shift)
{
    return lane_read(&on->from->out, host, on->src_native, shift, on->size);
}

static ferry_status write_destination(const course *on, const void *host)
{
    return lane_write(&on->to->in, on->dst_native, 0, host, on->size);
}

static ferry_status run_d2h(const contender *entry, size_t shift)
{
    const baselines *self = entry->state;
    return read_source(self->course, self->staging.bytes, shift);
}

static ferry_status run_h2d(const contender *entry, size_t shift)
{
    const baselines *self = entry->state;
    (void)shift;
    return write_destination(self->course, self->staging.bytes);
}

static ferry_status run_pinned(const contender *entry, size_t shift)
{
    TRY(run_d2h(entry, shift));
    return run_h2d(entry, shift);
}

static ferry_status run_malloc(const contender *entry, size_t shift)
{
    const baselines *self = entry->state;
    TRY(read_source(self->course, self->pageable, shift));
    return write_destination(self->course, self->pageable);
}

static ferry_status run_cuda_memcpy(const course *on, const lane *device, size_t shift)
{
    TRY(cuda_lane_enter(device));
    TRY(CUDA_CALL(Memcpy, (CUdeviceptr)on->dst_native, (CUdeviceptr)on->src_native + shift,
                  on->size));
    /* From pageable memory, cuMemcpy returns before the last DMA ends. */
    bool in_flight = station_is_host(on->from) && !on->pinned_host;
    return in_flight ? CUDA_CALL(StreamSynchronize, NULL) : FERRY_OK;
}

static ferry_status run_driver_with_host(const contender *entry, size_t shift)
{
    const course *on = ((const baselines *)entry->state)->course;
    bool to_host = station_is_host(on->to);
    const lane *device = to_host ? &on->from->out : &on->to->in;
    if (device->api == FERRY_API_CUDA)
        return run_cuda_memcpy(on, device, shift);
    return to_host ? read_source(on, on->dst_native, shift)
                   : write_destination(on, (const char *)on->src_native + shift);
}

static ferry_status run_driver_between_devices(const contender *entry, size_t shift)
{
    const course *on = ((const baselines *)entry->state)->course;
    lane *in = &on->to->in;
    return in->ops->copy(in, on->dst_native, &on->from->out, on->src_native, shift, on->size);
}

static ferry_status add_plain(baselines *self, const char *name, contender_step *run, race *final)
{
    contender entry = course_contender(name, run, self);
    return race_add(final, &entry);
}

static bool has_host_end(const course *on)
{
    return station_is_host(on->from) || station_is_host(on->to);
}

ferry_status baselines_add_naive(baselines *self, race *final)
{
    size_t size = self->course->size;
    if (has_host_end(self->course))
        return add_plain(self, BASELINE_DRIVER, run_driver_with_host, final);

    self->pageable = malloc(size);
    if (!self->pageable)
        return fail(FERRY_NO_MEMORY, "no host memory for a baseline of %s",
                    text_of_size(size).text);
    memset(self->pageable, 1, size); /* page faults are no part of the copy */
    contender entry = course_contender(BASELINE_MALLOC, run_malloc, self);
    entry.costly = size >= COSTLY_SIZE;
    return race_add(final, &entry);
}

static ferry_status add_one_way(baselines *self, race *final)
{
    const course *on = self->course;
    if (!station_is_host(on->from)) {
        TRY(checker_open(&self->staging_checker, NULL, self->staging.bytes, on->size, on->payload));
        contender entry = course_contender(BASELINE_D2H, run_d2h, self);
        entry.checker = &self->staging_checker;
        entry.costly = on->size >= COSTLY_SIZE;
        TRY(race_add(final, &entry));
    }
    if (!station_is_host(on->to)) {
        contender entry = course_contender(BASELINE_H2D, run_h2d, self);
        entry.prepare = run_d2h;
        TRY(race_add(final, &entry));
    }
    return FERRY_OK;
}

static ferry_status add_sweep(baselines *self, ferry_status (*add_variants)(baselines *, race *),
                              double seconds, race *final)
{
    race heat = {0};
    TRY(add_variants(self, &heat));
    return race_qualify(&heat, seconds, final);
}

ferry_status baselines_add_all(baselines *self, double seconds, race *final)
{
    const course *on = self->course;
    TRY(baselines_add_naive(self, final));
    if (station_is_host(on->from) && station_is_host(on->to))
        return FERRY_OK;
    TRY(pinned_alloc(&self->staging, on->from, on->to, on->size));
    TRY(add_one_way(self, final));
    if (has_host_end(on))
        return FERRY_OK;

    TRY(add_plain(self, BASELINE_PINNED, run_pinned, final));
    if (lanes_can_link(&on->from->out, &on->to->in))
        TRY(add_plain(self, BASELINE_DRIVER, run_driver_between_devices, final));
    TRY(add_sweep(self, pipeline_add_variants, seconds, final));
    return add_sweep(self, zero_copy_add_variants, seconds, final);
}

void baselines_close(baselines *self)
{
    if (course_drain(self->course)) {
        pinned_free(&self->flags);
        pinned_free(&self->staging);
    }
    checker_close(&self->staging_checker);
    free(self->pageable);
}
