#include "support/copy_case.h"

#include "support/weights.h"

enum { GUARD = 67, MAX_PIECES = 3000, MAX_OFFSET = 300 };

static copy_case copy_case_with(copy_case_kind kind, size_t count)
{
    copy_case made = {kind, .pieces = calloc(count + 1, sizeof(ferry_block)), .count = count,
                      .options.size = sizeof made.options};
    require(made.pieces);
    return made;
}

copy_case copy_case_of_range(size_t dst_offset, size_t src_offset, size_t size)
{
    copy_case made = copy_case_with(COPY_CASE_FLAT, 1);
    made.pieces[0] = (ferry_block){dst_offset, src_offset, size};
    return made;
}

static size_t row_start(const ferry_region *region, ferry_strides side, size_t index)
{
    size_t row_pitch = side.row_pitch ? side.row_pitch : region->row_bytes;
    size_t slice_pitch = side.slice_pitch ? side.slice_pitch : region->rows * row_pitch;
    return side.offset + index / region->rows * slice_pitch + index % region->rows * row_pitch;
}

copy_case copy_case_of_region(ferry_region region)
{
    copy_case made = copy_case_with(COPY_CASE_REGION, region.rows * region.slices);
    made.region = region;
    made.region.size = sizeof region;
    for (size_t i = 0; i < made.count; i++)
        made.pieces[i] = (ferry_block){row_start(&region, region.dst, i),
                                       row_start(&region, region.src, i), region.row_bytes};
    return made;
}

/* From 1 to `most`, with every order of magnitude about as likely. */
static size_t random_scale(uint64_t *state, size_t most)
{
    size_t bits = 0;
    while (most >> (bits + 1))
        bits++;
    size_t limit = max_size(most >> random_below(state, bits + 1), 1);
    return limit - random_below(state, divide_up(limit, 2));
}

/* Kernels have a path for each width that everything is a multiple of. */
static size_t random_unit(uint64_t *state)
{
    static const size_t units[] = {1, 1, 2, 4, 8, 16};
    return units[random_below(state, COUNT_OF(units))];
}

static void shuffle(ferry_block *blocks, size_t count, uint64_t *state)
{
    for (size_t i = count; i > 1; i--) {
        size_t other = random_below(state, i);
        ferry_block held = blocks[i - 1];
        blocks[i - 1] = blocks[other];
        blocks[other] = held;
    }
}

/* Gives the blocks places on one side in their present order: packed, or with gaps. */
static void place(copy_case *list, bool in_source, bool packed, size_t unit, uint64_t *state)
{
    size_t next = random_below(state, MAX_OFFSET) * unit;
    for (ferry_block *each = list->pieces; each < list->pieces + list->count; each++) {
        bool steps_back = in_source && !packed && random_below(state, 8) == 0;
        *(in_source ? &each->src_offset : &each->dst_offset) = steps_back ? next / 2 : next;
        next += each->size + (packed ? 0 : random_below(state, 3) * unit);
    }
}

copy_case copy_case_of_list(uint64_t seed, size_t count, size_t longest)
{
    copy_case made = copy_case_with(COPY_CASE_LIST, count);
    made.seed = seed;
    size_t unit = min_size(random_unit(&seed), longest);
    bool equal = random_below(&seed, 3) == 0;
    for (size_t i = 0; i < count; i++)
        made.pieces[i].size = (equal ? longest : random_below(&seed, longest + 1)) / unit * unit;
    bool source_first = random_below(&seed, 2);
    place(&made, source_first, false, unit, &seed);
    if (random_below(&seed, 4))
        shuffle(made.pieces, count, &seed);
    bool packed = random_below(&seed, 3) == 0;
    place(&made, !source_first, packed, unit, &seed);
    if (!packed && random_below(&seed, 2))
        shuffle(made.pieces, count, &seed);
    return made;
}

static ferry_strides random_strides(const ferry_region *region, size_t unit, uint64_t *state)
{
    ferry_strides side = {.offset = random_below(state, MAX_OFFSET) * unit};
    if (random_below(state, 4))
        side.row_pitch = region->row_bytes + random_scale(state, 16) * unit;
    /* The least slice pitch leaves out the gap after the last row. */
    size_t slice = (region->rows - 1) * max_size(side.row_pitch, region->row_bytes);
    if (random_below(state, 3))
        side.slice_pitch = slice + region->row_bytes + random_below(state, 20) * unit;
    return side;
}

static copy_case random_region(uint64_t *state, size_t row_bytes, size_t rows)
{
    size_t unit = random_unit(state);
    ferry_region region = {.row_bytes = round_up(row_bytes, unit),
                           .slices = random_below(state, 2) ? random_scale(state, rows) : 1};
    region.rows = rows / region.slices;
    region.dst = random_strides(&region, unit, state);
    region.src = random_strides(&region, unit, state);
    return copy_case_of_region(region);
}

copy_case copy_case_random(copy_case_kind kind, uint64_t seed, size_t max_bytes)
{
    uint64_t state = seed * UINT64_C(0x9e3779b97f4a7c15);
    size_t piece = random_scale(&state, max_bytes / 2);
    size_t most = min_size(max_bytes / piece, MAX_PIECES);
    size_t count = random_below(&state, 2) ? most : random_scale(&state, most);
    size_t offset = random_below(&state, MAX_OFFSET);
    copy_case made;
    if (kind == COPY_CASE_FLAT)
        made = copy_case_of_range(offset, random_below(&state, MAX_OFFSET), piece * count);
    else if (kind == COPY_CASE_REGION)
        made = random_region(&state, piece, count);
    else
        made = copy_case_of_list(state, count, piece);
    made.seed = seed;
    return made;
}

void copy_case_open(copy_case *self, const location *dst, const location *src)
{
    size_t dst_end = 0;
    size_t src_end = 0;
    for (const ferry_block *each = self->pieces; each < self->pieces + self->count; each++) {
        dst_end = max_size(dst_end, each->dst_offset + each->size);
        src_end = max_size(src_end, each->src_offset + each->size);
        self->bytes += each->size;
    }
    /* Every other source ends with its last piece, where a wide load would leave the buffer. */
    self->dst = test_buffer_alloc(dst, dst_end + GUARD);
    self->src = test_buffer_alloc(src, max_size(src_end + self->seed % 2 * GUARD, 1));
    copy_case_fill(self);
}

void copy_case_close(copy_case *self)
{
    test_buffer_release(&self->src);
    test_buffer_release(&self->dst);
    free(self->expected);
    free(self->source);
    free(self->pieces);
}

static uint64_t fresh_seed(void)
{
    static uint64_t loads = 1000;
    return loads++;
}

void copy_case_fill(copy_case *self)
{
    free(self->source);
    self->source = pattern_create(self->src.size, fresh_seed());
    size_t first = self->kind == COPY_CASE_LIST ? 0 : self->pieces[0].src_offset;
    if (self->options.type != FERRY_TYPE_BYTES)
        make_weight_like(self->source + first, self->src.size - first, self->options.type);
    copy_case_refill(self);
}

void copy_case_refill(copy_case *self)
{
    free(self->expected);
    unsigned char *image = self->expected = pattern_create(self->dst.size, fresh_seed());
    const ferry_block *end = self->pieces + self->count;
    for (const ferry_block *each = self->pieces; each < end; each++) {
        /*
         * The random pattern serves as poison, but the first and last bytes are forced to differ,
         * so that missing either one shows.
         */
        size_t last = each->size - 1;
        if (!each->size)
            continue;
        image[each->dst_offset] = ~self->source[each->src_offset];
        image[each->dst_offset + last] = ~self->source[each->src_offset + last];
    }
    test_buffer_write(&self->src, 0, self->source, self->src.size);
    test_buffer_write(&self->dst, 0, image, self->dst.size);
    for (const ferry_block *each = self->pieces; each < end; each++)
        memcpy(image + each->dst_offset, self->source + each->src_offset, each->size);
}

ferry_status copy_case_copy(copy_case *self)
{
    ferry_buffer *dst = self->dst.buffer;
    ferry_buffer *src = self->src.buffer;
    const ferry_block *only = self->pieces;
    ferry_copy_options options = self->options;
    self->report = (ferry_report){.size = sizeof self->report};
    options.report = &self->report;
    if (self->kind == COPY_CASE_FLAT)
        return ferry_copy(dst, only->dst_offset, src, only->src_offset, only->size, &options);
    if (self->kind == COPY_CASE_REGION)
        return ferry_copy_region(dst, src, &self->region, &options);
    return ferry_copy_blocks(dst, src, self->pieces, self->count, &options);
}

ferry_status copy_case_start(const copy_case *self, ferry_request **request)
{
    ferry_buffer *dst = self->dst.buffer;
    ferry_buffer *src = self->src.buffer;
    const ferry_block *only = self->pieces;
    if (self->kind == COPY_CASE_FLAT)
        return ferry_copy_async(dst, only->dst_offset, src, only->src_offset, only->size,
                                &self->options, request);
    if (self->kind == COPY_CASE_REGION)
        return ferry_copy_region_async(dst, src, &self->region, &self->options, request);
    return ferry_copy_blocks_async(dst, src, self->pieces, self->count, &self->options, request);
}

ferry_status copy_case_add(const copy_case *self, ferry_prepared *set)
{
    ferry_buffer *dst = self->dst.buffer;
    ferry_buffer *src = self->src.buffer;
    const ferry_block *only = self->pieces;
    if (self->kind == COPY_CASE_FLAT)
        return ferry_prepared_add(set, dst, only->dst_offset, src, only->src_offset, only->size,
                                  &self->options);
    if (self->kind == COPY_CASE_REGION)
        return ferry_prepared_add_region(set, dst, src, &self->region, &self->options);
    return ferry_prepared_add_blocks(set, dst, src, self->pieces, self->count, &self->options);
}

bool copy_case_lacks_route(const copy_case *self, ferry_status status)
{
    ferry_route route = self->options.route;
    return status == FERRY_UNSUPPORTED && route != FERRY_ROUTE_AUTO && route != FERRY_ROUTE_STAGED;
}

static void describe(const copy_case *self)
{
    static const char *const kinds[] = {"range", "region", "list"};
    const ferry_region *r = &self->region;
    print_error(
        "%s of seed %llu, %zu bytes in %zu pieces, from %s to %s, route %s, chunk size %zu, "
        "type %d\n",
        kinds[self->kind], (unsigned long long)self->seed, self->bytes, self->count,
        self->src.place->name, self->dst.place->name, ferry_route_name(self->options.route),
        self->options.chunk_size, (int)self->options.type);
    if (self->kind == COPY_CASE_REGION)
        print_error("%zu x %zu x %zu, from %zu by %zu and %zu, to %zu by %zu and %zu\n",
                    r->row_bytes, r->rows, r->slices, r->src.offset, r->src.row_pitch,
                    r->src.slice_pitch, r->dst.offset, r->dst.row_pitch, r->dst.slice_pitch);
}

static void check_bytes(const copy_case *self, const test_buffer *side,
                        const unsigned char *expected, const char *name)
{
    unsigned char *actual = calloc(1, side->size);
    require(actual);
    test_buffer_read(side, 0, actual, side->size);
    size_t at = memcmp(actual, expected, side->size) == 0 ? side->size : 0;
    while (at < side->size && actual[at] == expected[at])
        at++;
    free(actual);
    if (at == side->size)
        return;
    describe(self);
    fail_test("byte %zu of the %s is wrong", at, name);
}

void copy_case_check_result(const copy_case *self, ferry_status status, const test_buffer *result)
{
    if (status != FERRY_OK) {
        describe(self);
        fail_test("%s: %s", ferry_status_name(status), ferry_last_error());
    }
    check_bytes(self, result, self->expected, "destination");
}

void copy_case_check(const copy_case *self, ferry_status status)
{
    copy_case_check_result(self, status, &self->dst);
    check_bytes(self, &self->src, self->source, "source");
}

bool copy_case_run(copy_case *self)
{
    ferry_status status = copy_case_copy(self);
    if (copy_case_lacks_route(self, status))
        return false;
    copy_case_check(self, status);
    assert_int_equal(self->report.bytes, self->bytes);
    if (self->options.route != FERRY_ROUTE_AUTO && self->bytes)
        assert_int_equal(self->report.route, self->options.route);
    return true;
}
