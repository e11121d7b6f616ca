/* A bad region, list or set is refused with the entry's name, before any byte moves. */
#include "conformance/suite.h"
#include "conformance/untouched.h"
#include "support/copy_case.h"

static ferry_prepared *new_set(void)
{
    ferry_prepared *set = NULL;
    assert_ok(ferry_prepared_create(usual_fixture()->context, &set));
    return set;
}

/* Checks that a blocking, an asynchronous and a prepared copy are all refused. */
static void check_refused(copy_case bad, const test_buffer *src, const char *words)
{
    ferry_prepared *set = new_set();
    ferry_request *request = NULL;
    bad.region.size = sizeof bad.region;
    bad.options.size = sizeof bad.options;
    bad.dst = to;
    bad.src = *src;
    assert_refused(copy_case_copy(&bad), FERRY_INVALID, words);
    assert_refused(copy_case_start(&bad, &request), FERRY_INVALID, words);
    assert_refused(copy_case_add(&bad, set), FERRY_INVALID, words);
    assert_null(request);
    ferry_prepared_release(set);
}

TEST(bad_regions)
{
    static const struct {
        ferry_region region;
        const char *words;
    } cases[] = {
        {{0, 16, 5, 1, .dst = {1, (SIZE - 16) / 4, 0}}, "destination range is past the end"},
        {{0, 16, 2, 3, .src = {0, 16, SIZE / 2 - 15}}, "source range is past the end"},
        {{0, 16, 2, 1, .dst = {0, 15, 0}}, "destination row pitch"},
        {{0, 16, 2, 1, .src = {0, 15, 0}}, "source row pitch"},
        {{0, 16, 2, 2, .dst = {0, 32, 47}}, "destination slice pitch"},
        {{0, 16, 2, 2, .src = {0, 32, 47}}, "source slice pitch"},
        {{0, 16, 2, 1, .src = {SIZE_MAX - 20, 0, 0}}, "source range overflows"},
        {{0, 16, 3, 1, .dst = {0, SIZE_MAX / 2 + 1, 0}}, "overflows"},
        {{0, 16, 1, 3, .src = {0, 0, SIZE_MAX / 2 + 1}}, "overflows"},
        {{0, 2, SIZE_MAX / 2 + 2, .slices = 1}, "overflows"},
        {{0, 1, (size_t)1 << 32, .slices = (size_t)1 << 32}, "overflows"},
    };
    FOR_EACH_LOCATION(usual_fixture(), place)
    {
        open_blocks(place, place);
        for (size_t i = 0; i < COUNT_OF(cases); i++)
            check_refused((copy_case){COPY_CASE_REGION, .region = cases[i].region}, &from,
                          cases[i].words);
        ferry_region onto_itself = {0, 16, 8, 1, {15, 64, 0}, {0, 64, 0}};
        check_refused((copy_case){COPY_CASE_REGION, .region = onto_itself}, &to, "overlap");
        assert_refused(ferry_copy_region(to.buffer, from.buffer, NULL, NULL), FERRY_INVALID,
                       "region");
        close_untouched_blocks();
    }
}

TEST(bad_lists)
{
    static const struct {
        ferry_block last;
        const char *words;
    } cases[] = {
        {{SIZE - 7, 0, 8}, "block 3: the destination range is past the end"},
        {{500, SIZE, 1}, "block 3: the source range is past the end"},
        {{SIZE_MAX, 0, 2}, "block 3: the destination range overflows"},
        {{500, 1, SIZE_MAX}, "block 3"},
        {{109, 0, 1}, "block 1 and block 3 overlap"},
        {{291, 0, 10}, "block 0 and block 3 overlap"},
    };
    ferry_block blocks[] = {{300, 1000, 10}, {100, 1100, 10}, {105, 0, 0}, {0}};
    copy_case list = {COPY_CASE_LIST, .pieces = blocks, .count = COUNT_OF(blocks)};
    FOR_EACH_LOCATION(usual_fixture(), place)
    {
        open_blocks(place, place);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            blocks[3] = cases[i].last;
            check_refused(list, &from, cases[i].words);
        }
        blocks[3] = (ferry_block){1109, 2000, 4};
        check_refused(list, &to, "source of block 1 and the destination of block 3");
        check_refused((copy_case){COPY_CASE_LIST, .count = 1}, &from, "list");
        check_refused((copy_case){COPY_CASE_LIST, .pieces = blocks, .count = FERRY_MAX_BLOCKS + 1},
                      &from, "longer than");
        close_untouched_blocks();
    }
}

TEST(empty_layouts_succeed)
{
    FOR_EACH_LOCATION(usual_fixture(), place)
    {
        open_blocks(place, place);
        ferry_region no_slice = {sizeof no_slice, 16, 4, .slices = 0};
        assert_ok(ferry_copy_region(to.buffer, from.buffer, &no_slice, NULL));
        assert_ok(ferry_copy_blocks(to.buffer, from.buffer, NULL, 0, NULL));
        assert_ok(ferry_copy_blocks(to.buffer, from.buffer, &(ferry_block){SIZE, 0, 0}, 1, NULL));
        close_untouched_blocks();
    }
}

TEST(bad_sets)
{
    open_blocks(usual_fixture()->locations, usual_fixture()->locations);
    ferry_prepared *set = new_set();
    ferry_copy_options untyped = {.size = sizeof untyped, .compression = FERRY_COMPRESS_ON};
    assert_refused(ferry_copy(to.buffer, 0, from.buffer, 0, SIZE, &untyped), FERRY_INVALID, "type");
    assert_ok(ferry_prepared_add(set, to.buffer, 0, from.buffer, 0, 100, NULL));
    assert_ok(ferry_prepared_add(set, to.buffer, 100, from.buffer, 0, 100, NULL));
    assert_refused(ferry_prepared_add(set, to.buffer, 199, from.buffer, 0, 9, NULL), FERRY_INVALID,
                   "copy 2: its destination and that of copy 1");
    assert_refused(ferry_prepared_add(set, from.buffer, 99, to.buffer, 900, 9, NULL), FERRY_INVALID,
                   "source of copy 0");
    assert_refused(ferry_prepared_add(set, from.buffer, 900, to.buffer, 150, 9, NULL),
                   FERRY_INVALID, "destination of copy 1");
    assert_refused(ferry_prepared_start(set, NULL), FERRY_INVALID, "not committed");
    assert_ok(ferry_prepared_commit(set));
    assert_refused(ferry_prepared_add(set, to.buffer, 900, from.buffer, 0, 9, NULL), FERRY_INVALID,
                   "committed");
    assert_refused(ferry_prepared_report(set, 2, &(ferry_report){.size = sizeof(ferry_report)}),
                   FERRY_INVALID, "copy 2");
    assert_ok(ferry_prepared_wait(set, 0));
    ferry_prepared_release(set);
    close_untouched_blocks();
}

enum { READ = 1, WRITTEN = 2, CLASH = READ | WRITTEN };

/* Small, and often on one pitch, so that clashes and near misses are both common. */
static copy_case crowded_region(uint64_t *state)
{
    ferry_region region = {0, 1 + random_below(state, 4), 1 + random_below(state, 4),
                           .slices = 1 + random_below(state, 3)};
    ferry_strides *sides[] = {&region.dst, &region.src};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        size_t pitch = random_below(state, 2) ? 16 : region.row_bytes + random_below(state, 14);
        size_t least = (region.rows - 1) * pitch + region.row_bytes;
        size_t slice = random_below(state, 2) ? 64 : least + random_below(state, 9);
        *sides[i] = (ferry_strides){random_below(state, 200), pitch, slice};
    }
    copy_case made = copy_case_of_region(region);
    made.kind = random_below(state, 4) ? COPY_CASE_REGION : COPY_CASE_LIST;
    made.dst = made.src = to;
    return made;
}

/* Marks the copy case's bytes in `uses`, and says whether they were free for it. */
static bool claim(unsigned char *uses, const copy_case *copy)
{
    bool free_for_it = true;
    for (const ferry_block *each = copy->pieces; each < copy->pieces + copy->count; each++) {
        for (size_t i = 0; i < each->size; i++) {
            free_for_it &= !uses[each->dst_offset + i];
            uses[each->dst_offset + i] |= WRITTEN;
            uses[each->src_offset + i] |= READ;
            free_for_it &= uses[each->src_offset + i] != CLASH;
        }
    }
    return free_for_it;
}

TEST(overlap_is_exact_so_layouts_may_interleave)
{
    open_blocks(usual_fixture()->locations, usual_fixture()->locations);
    uint64_t random = first_seed();
    size_t accepted_pairs = 0;
    for (int round = 0; round < 20000; round++) {
        unsigned char uses[KIB] = {0};
        ferry_prepared *set = new_set();
        bool fits = true;
        for (int i = 0; fits && i < 2; i++) {
            copy_case copy = crowded_region(&random);
            fits = claim(uses, &copy);
            assert_int_equal(copy_case_add(&copy, set), fits ? FERRY_OK : FERRY_INVALID);
            free(copy.pieces);
        }
        accepted_pairs += fits;
        ferry_prepared_release(set);
    }
    assert_in_range(accepted_pairs, 2000, 18000);
    close_untouched_blocks();
}

int run_bad_layouts(void)
{
    const struct CMUnitTest bad_layouts[] = {
        cmocka_unit_test(bad_regions),
        cmocka_unit_test(bad_lists),
        cmocka_unit_test(empty_layouts_succeed),
        cmocka_unit_test(bad_sets),
        cmocka_unit_test(overlap_is_exact_so_layouts_may_interleave),
    };
    return cmocka_run_group_tests(bad_layouts, NULL, NULL);
}
