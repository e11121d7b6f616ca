/* Each kind of copy, with the same move made by memcpy on the expected bytes. */
#include <string.h>

#include <gpuferry/prepared.h>

#include "soak.h"

#define MAX_BLOCKS 64

/* A block within the `span` bytes from `start`. */
static ferry_block random_block(worker *self, size_t start, size_t span)
{
    size_t size = random_below(self, span + 1);
    return (ferry_block){.dst_offset = start + random_below(self, span - size + 1),
                         .src_offset = start + random_below(self, span - size + 1),
                         .size = size};
}

static void expect(mirror *dst, const mirror *src, ferry_block block)
{
    memcpy(dst->expected + block.dst_offset, src->expected + block.src_offset, block.size);
}

static void copy_flat(worker *self, mirror *dst, mirror *src)
{
    ferry_copy_options options = {.size = sizeof options};
    if (random_below(self, 2)) {
        options.route = FERRY_ROUTE_STAGED;
        options.chunk_size = (size_t)16384 << random_below(self, 4);
    }
    ferry_block b = random_block(self, 0, dst->size);
    MUST(ferry_copy(dst->buffer, b.dst_offset, src->buffer, b.src_offset, b.size, &options));
    expect(dst, src, b);
}

/* The source is released while the copies are in flight. */
static void copy_async(worker *self, mirror *dst, mirror *src)
{
    enum { PARTS = 4 };
    ferry_request *requests[PARTS];
    for (size_t i = 0; i < PARTS; i++) {
        ferry_block b = random_block(self, i * (dst->size / PARTS), dst->size / PARTS);
        MUST(ferry_copy_async(dst->buffer, b.dst_offset, src->buffer, b.src_offset, b.size, NULL,
                              &requests[i]));
        expect(dst, src, b);
    }
    mirror_release(src);
    for (size_t i = 0; i < PARTS; i++) {
        MUST(ferry_request_wait(requests[i], FERRY_WAIT_FOREVER));
        ferry_request_release(requests[i]);
    }
}

static void copy_region(worker *self, mirror *dst, mirror *src)
{
    size_t rows = 1 + random_below(self, 100);
    size_t pitch = dst->size / rows;
    ferry_block row = random_block(self, 0, pitch);
    ferry_region region = {.size = sizeof region,
                           .row_bytes = row.size,
                           .rows = rows,
                           .slices = 1,
                           .dst = {.offset = row.dst_offset, .row_pitch = pitch},
                           .src = {.offset = row.src_offset, .row_pitch = pitch}};
    MUST(ferry_copy_region(dst->buffer, src->buffer, &region, NULL));
    for (size_t i = 0; i < rows; i++, row.dst_offset += pitch, row.src_offset += pitch)
        expect(dst, src, row);
}

static void copy_blocks(worker *self, mirror *dst, mirror *src)
{
    ferry_block blocks[MAX_BLOCKS];
    size_t count = 1 + random_below(self, MAX_BLOCKS);
    for (size_t i = 0; i < count; i++) {
        blocks[i] = random_block(self, i * (dst->size / count), dst->size / count);
        expect(dst, src, blocks[i]);
    }
    MUST(ferry_copy_blocks(dst->buffer, src->buffer, blocks, count, NULL));
}

static void copy_compressed(worker *self, mirror *dst, mirror *src)
{
    ferry_copy_options options = {
        .size = sizeof options, .type = FERRY_TYPE_BF16, .compression = FERRY_COMPRESS_ON};
    /* Few exponents in the first half, so that some tiles shrink and others go raw. */
    for (size_t i = 1; i < src->size / 2; i += 2)
        src->expected[i] = 0x3c | (src->expected[i] & 0x81);
    mirror_upload(self, src);
    ferry_status status = ferry_copy(dst->buffer, 0, src->buffer, 0, dst->size, &options);
    if (status == FERRY_UNSUPPORTED) /* the pair has no codec, and nothing may have moved */
        return;
    soak_require(status, "a compressed copy");
    expect(dst, src, (ferry_block){.size = dst->size});
}

static void copy_prepared(worker *self, mirror *dst, mirror *src)
{
    size_t half = dst->size / 2;
    ferry_block a = random_block(self, 0, half);
    ferry_block b = random_block(self, half, half);
    ferry_prepared *set;
    MUST(ferry_prepared_create(self->context, &set));
    MUST(ferry_prepared_add(set, dst->buffer, a.dst_offset, src->buffer, a.src_offset, a.size,
                            NULL));
    MUST(ferry_prepared_add_blocks(set, dst->buffer, src->buffer, &b, 1, NULL));
    MUST(ferry_prepared_commit(set));
    for (int run = 0; run < 3; run++) {
        for (size_t i = 0; i < src->size; i += 61)
            src->expected[i]++;
        mirror_upload(self, src);
        MUST(ferry_prepared_start(set, NULL));
        MUST(ferry_prepared_wait(set, FERRY_WAIT_FOREVER));
        expect(dst, src, a);
        expect(dst, src, b);
        mirror_check(self, dst, "a run of a prepared transfer");
    }
    ferry_prepared_release(set);
}

void soak_copy(worker *self, copy_kind kind, ferry_device *dst, ferry_device *src)
{
    static const struct {
        const char *name;
        void (*run)(worker *self, mirror *dst, mirror *src);
    } kinds[COPY_KINDS] = {
        [COPY_FLAT] = {"a flat copy", copy_flat},
        [COPY_ASYNC] = {"asynchronous copies", copy_async},
        [COPY_REGION] = {"a region", copy_region},
        [COPY_BLOCKS] = {"a list of blocks", copy_blocks},
        [COPY_COMPRESSED] = {"a compressed copy", copy_compressed},
        [COPY_PREPARED] = {"a prepared transfer", copy_prepared},
    };
    size_t size = 256 + 2 * random_below(self, (size_t)512 << random_below(self, 12));
    mirror to = mirror_create(self, dst, size);
    mirror from = mirror_create(self, src, size);
    mirror_upload(self, &to);
    mirror_upload(self, &from);
    kinds[kind].run(self, &to, &from);
    mirror_check(self, &to, kinds[kind].name);
    mirror_release(&from);
    mirror_release(&to);
    self->copies++;
}
