/* Regions and lists arrive as a plain host loop would deliver them, and touch nothing else. */
#include "conformance/suite.h"
#include "support/sequence.h"

static uint64_t next_seed(void)
{
    static uint64_t used;
    return first_seed() * 1000000 + used++;
}

static void check_routes(const location *dst, const location *src, size_t max_bytes,
                         size_t chunk_size)
{
    FOR_EACH_ROUTE (route) {
        bool has_route = true;
        for (copy_case_kind kind = COPY_CASE_REGION; has_route && kind < COPY_CASE_KINDS; kind++) {
            copy_case sent = copy_case_random(kind, next_seed(), max_bytes);
            sent.options.route = route;
            sent.options.chunk_size = chunk_size;
            copy_case_open(&sent, dst, src);
            has_route = copy_case_run(&sent);
            copy_case_close(&sent);
        }
    }
}

TEST(random_layouts_on_every_pair_by_every_route)
{
    FOR_EACH_PAIR (usual_fixture(), dst, src) {
        check_routes(dst, src, MIB, 0);
        check_routes(dst, src, 20 * KIB, 0);
    }
}

TEST(chunks_that_cut_rows_and_blocks)
{
    FOR_EACH_PAIR (usual_fixture(), dst, src)
        check_routes(dst, src, 60 * KIB, 4099);
}

TEST(layouts_that_lap_the_least_staging)
{
    FOR_EACH_PAIR (tight_fixture(), dst, src)
        check_routes(dst, src, 3 * MIN_STAGING, 0);
    assert_true(usage_of(tight_fixture()->context).peak_pinned_bytes <= MIN_STAGING);
}

/* In a context of its own, since a context keeps the device memory that the list took. */
TEST(a_million_blocks)
{
    static fixture own;
    fixture_need_device(usual_fixture());
    fixture_open(&own, NULL, NULL);
    const location *first = fixture_need_device(&own);
    const location *second = first[1].api == first->api ? first + 1 : first;
    copy_case sent = copy_case_of_list(first_seed(), 1000000, 7);
    sent.options.route = FERRY_ROUTE_STAGED;
    copy_case_open(&sent, second, first);
    require(copy_case_run(&sent));
    copy_case_close(&sent);
    fixture_close(&own);
}

TEST(layouts_keep_their_place_in_streams)
{
    fixture_need_device(usual_fixture());
    FOR_EACH_PAIR (usual_fixture(), dst, src) {
        if (dst->api == FERRY_API_HOST && src->api == FERRY_API_HOST)
            continue;
        FOR_EACH_ROUTE (route) {
            uint64_t seed = next_seed();
            copy_case sent = copy_case_random(COPY_CASE_REGION + seed / 3 % 2, seed, 200 * KIB);
            sent.options.route = route;
            copy_case_open(&sent, dst, src);
            if (route && copy_case_run(&sent))
                check_sequence(&sent);
            copy_case_close(&sent);
        }
    }
}

static void replace_buffer(test_buffer *replaced, cl_mem_flags flags)
{
    const location *place = replaced->place;
    cl_int error = CL_SUCCESS;
    cl_mem memory = cl.CreateBuffer(place->opencl, flags, replaced->size, NULL, &error);
    assert_driver(error);
    ferry_buffer *wrapped = NULL;
    assert_ok(
        ferry_buffer_wrap_opencl(usual_fixture()->context, memory, place->queue, NULL, &wrapped));
    assert_driver(cl.ReleaseMemObject(memory));
    test_buffer_release(replaced);
    *replaced = test_buffer_of(place, wrapped);
}

TEST(buffers_that_kernels_may_not_write_or_read)
{
    const location *device = fixture_need(usual_fixture(), FERRY_API_OPENCL, 0);
    for (int round = 0; round < 4; round++) {
        FOR_EACH_ROUTE (route) {
            copy_case sent = copy_case_random(COPY_CASE_REGION + round % 2, next_seed(), 50 * KIB);
            sent.options.route = route;
            copy_case_open(&sent, device, device);
            replace_buffer(&sent.dst, CL_MEM_READ_ONLY);
            replace_buffer(&sent.src, round < 2 ? CL_MEM_READ_WRITE : CL_MEM_WRITE_ONLY);
            copy_case_fill(&sent);
            copy_case_run(&sent);
            copy_case_close(&sent);
        }
    }
}

int run_layouts(void)
{
    const struct CMUnitTest layouts[] = {
        cmocka_unit_test(random_layouts_on_every_pair_by_every_route),
        cmocka_unit_test(chunks_that_cut_rows_and_blocks),
        cmocka_unit_test(layouts_that_lap_the_least_staging),
        cmocka_unit_test(a_million_blocks),
        cmocka_unit_test(layouts_keep_their_place_in_streams),
        cmocka_unit_test(buffers_that_kernels_may_not_write_or_read),
    };
    return cmocka_run_group_tests(layouts, NULL, NULL);
}
