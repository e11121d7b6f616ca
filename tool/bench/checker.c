#include "tool/bench/checker.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tool/bench/kernels/words.h"
#include "tool/bench/library.h"
#include "tool/bench/payload.h"

#define BOUNCE_SIZE (4 * MIB)

static void invert(unsigned char *restrict dst, const unsigned char *restrict src, size_t size)
{
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= size; i += sizeof word) {
        memcpy(&word, src + i, sizeof word);
        word = ~word;
        memcpy(dst + i, &word, sizeof word);
    }
    for (; i < size; i++)
        dst[i] = (unsigned char)~src[i];
}

/* Writes to `bounce` what `size` bytes of the target from `at` hold: poisoned, or after a copy. */
static void paint(checker *self, size_t shift, size_t at, size_t size, bool poisoned)
{
    const unsigned char *payload = self->payload + shift;
    const cell_map *map = self->cells;
    invert(self->bounce, payload + at, size);
    if (!map)
        return;
    for (size_t cell = at / map->pitch; cell * map->pitch < at + size; cell++) {
        size_t start = max_size(cell * map->pitch, at);
        size_t end = min_size(cell * map->pitch + map->filled, at + size);
        if (map->sources[cell] == CELL_UNTOUCHED || start >= end)
            continue;
        const unsigned char *piece = payload + map->sources[cell] * map->pitch + start % map->pitch;
        if (poisoned)
            invert(self->bounce + (start - at), piece, end - start);
        else
            memcpy(self->bounce + (start - at), piece, end - start);
    }
}

static ferry_status launch_check(checker *self, bench_kernel kernel, size_t shift)
{
    launch what = {
        .kernel = kernel,
        .groups = divide_up(self->size, (size_t)KERNEL_GROUP_SIZE * CHECK_ITEM_BYTES),
        .dst = self->target,
        .src = ferry_buffer_native(self->reference),
        .aux = ferry_buffer_native(self->verdict),
        .args = {.src_offset = shift, .size = self->size, .word[WORD_TOKEN] = ++self->token},
    };
    if (self->cells) {
        what.kernel = BENCH_KERNEL_CELLS;
        what.args.word[WORD_PITCH] = self->cells->pitch;
        what.args.word[WORD_FILLED] = self->cells->filled;
        what.args.word[WORD_POISONS] = kernel == BENCH_KERNEL_POISON;
    }
    return self->queue->ops->launch(self->queue, &what);
}

ferry_status checker_poison(checker *self, size_t shift)
{
    if (!self->queue) {
        invert(self->target, self->payload + shift, self->size);
        return FERRY_OK;
    }
    if (self->reference) {
        TRY(launch_check(self, BENCH_KERNEL_POISON, shift));
        return self->queue->ops->finish(self->queue);
    }
    for (size_t at = 0; at < self->size; at += BOUNCE_SIZE) {
        size_t size = min_size(BOUNCE_SIZE, self->size - at);
        paint(self, shift, at, size, true);
        TRY(raw_queue_write(self->queue, self->target, at, self->bounce, size));
    }
    return FERRY_OK;
}

static ferry_status compare_on_device(checker *self, size_t shift, bool *exact)
{
    uint64_t verdict[VERDICT_WORDS];
    TRY(launch_check(self, BENCH_KERNEL_COMPARE, shift));
    TRY(raw_queue_read(self->queue, verdict, ferry_buffer_native(self->verdict), 0,
                       sizeof verdict));
    if (verdict[VERDICT_RAN] != self->token)
        return fail(FERRY_DRIVER_ERROR, "the kernel that checks the copy did not run");
    *exact = verdict[VERDICT_DIFFERS] != self->token;
    return FERRY_OK;
}

ferry_status checker_compare(checker *self, size_t shift, bool *exact)
{
    if (!self->queue) {
        *exact = memcmp(self->target, self->payload + shift, self->size) == 0;
        return FERRY_OK;
    }
    if (self->reference)
        return compare_on_device(self, shift, exact);
    bool same = true;
    for (size_t at = 0; same && at < self->size; at += BOUNCE_SIZE) {
        size_t size = min_size(BOUNCE_SIZE, self->size - at);
        unsigned char *found = self->bounce + min_size(self->size, BOUNCE_SIZE);
        TRY(raw_queue_read(self->queue, found, self->target, at, size));
        if (self->cells)
            paint(self, shift, at, size, false);
        same = memcmp(found, self->cells ? self->bounce : self->payload + shift + at, size) == 0;
    }
    *exact = same;
    return FERRY_OK;
}

/* In the context of the queue that will use it. */
static ferry_status allocate(const checker *self, ferry_device *device, size_t size,
                             ferry_buffer **buffer)
{
    ferry_buffer_options options = {.size = sizeof options,
                                    .flags = self->queue->single_device ? FERRY_BUFFER_SINGLE_DEVICE
                                                                        : 0};
    return from_library(ferry_buffer_alloc(device, size, &options, buffer));
}

static ferry_status upload(checker *self, ferry_device *device, const void *bytes, size_t size,
                           ferry_buffer **buffer)
{
    TRY(allocate(self, device, size, buffer));
    return raw_queue_write(self->queue, ferry_buffer_native(*buffer), 0, bytes, size);
}

static ferry_status make_verdict(checker *self, ferry_device *device)
{
    static const uint64_t no_verdict[VERDICT_WORDS];
    if (!self->cells)
        return upload(self, device, no_verdict, sizeof no_verdict, &self->verdict);
    size_t map_size = self->size / self->cells->pitch * sizeof *self->cells->sources;
    TRY(allocate(self, device, sizeof no_verdict + map_size, &self->verdict));
    void *verdict = ferry_buffer_native(self->verdict);
    TRY(raw_queue_write(self->queue, verdict, 0, no_verdict, sizeof no_verdict));
    return raw_queue_write(self->queue, verdict, sizeof no_verdict, self->cells->sources, map_size);
}

/* The check kernels are used only if they pass a self-test: they must detect a poisoned target. */
static bool start_kernels(checker *self, ferry_device *device)
{
    bool exact = true;
    return raw_queue_has_kernel(self->queue, BENCH_KERNEL_POISON) &&
           raw_queue_has_kernel(self->queue, BENCH_KERNEL_COMPARE) &&
           raw_queue_has_kernel(self->queue, BENCH_KERNEL_CELLS) &&
           make_verdict(self, device) == FERRY_OK &&
           upload(self, device, self->payload, self->size + PAYLOAD_SLACK, &self->reference) ==
               FERRY_OK &&
           checker_poison(self, 0) == FERRY_OK && checker_compare(self, 0, &exact) == FERRY_OK &&
           !exact;
}

static void stop_kernels(checker *self)
{
    ferry_buffer_release(self->reference);
    ferry_buffer_release(self->verdict);
    self->reference = self->verdict = NULL;
}

ferry_status checker_open(checker *self, bench_device *where, void *target, size_t size,
                          const unsigned char *payload)
{
    if (where && !bench_device_is_host(where))
        return checker_open_cells(self, where, target, size, payload, NULL);
    *self = (checker){.target = target, .size = size, .payload = payload};
    return FERRY_OK;
}

ferry_status checker_open_cells(checker *self, bench_device *where, void *target, size_t size,
                                const unsigned char *payload, const cell_map *cells)
{
    *self = (checker){.target = target, .size = size, .payload = payload, .cells = cells};
    self->queue = &where->check;
    if (start_kernels(self, where->device))
        return FERRY_OK;
    stop_kernels(self);
    self->bounce = malloc(2 * min_size(size, BOUNCE_SIZE));
    return self->bounce ? FERRY_OK : fail(FERRY_NO_MEMORY, "no host memory to check copies in");
}

void checker_close(checker *self)
{
    stop_kernels(self);
    free(self->bounce);
    *self = (checker){0};
}
