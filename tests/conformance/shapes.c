/* Regions and lists arrive as a plain host loop would deliver them, and touch nothing else. */
#include "conformance/suite.h"
#include "support/sequence.h"

static uint64_t next_seed(void)
{
    static uint64_t used;
    return first_seed() * 1000000 + used++;
}

static void check_routes(const site *dst, const site *src, size_t most_bytes, size_t chunk_size)
{
    FOR_EACH_ROUTE (route) {
        bool has_route = true;
        for (parcel_kind kind = PARCEL_REGION; has_route && kind < PARCEL_KINDS; kind++) {
            parcel sent = parcel_random(kind, next_seed(), most_bytes);
            sent.options.route = route;
            sent.options.chunk_size = chunk_size;
            parcel_open(&sent, dst, src);
            has_route = parcel_deliver(&sent);
            parcel_close(&sent);
        }
    }
}

TEST(random_shapes_on_every_pair_by_every_route)
{
    FOR_EACH_PAIR (usual_rig(), dst, src) {
        check_routes(dst, src, MIB, 0);
        check_routes(dst, src, 20 * KIB, 0);
    }
}

TEST(chunks_that_cut_rows_and_blocks)
{
    FOR_EACH_PAIR (usual_rig(), dst, src)
        check_routes(dst, src, 60 * KIB, 4099);
}

TEST(shapes_that_lap_the_least_staging)
{
    FOR_EACH_PAIR (tight_rig(), dst, src)
        check_routes(dst, src, 3 * MIN_STAGING, 0);
    assert_true(usage_of(tight_rig()->context).peak_pinned_bytes <= MIN_STAGING);
}

/* In a context of its own, since a context keeps the device memory that the list took. */
TEST(a_million_blocks)
{
    static rig own;
    rig_need_device(usual_rig());
    rig_open(&own, NULL, NULL);
    const site *first = rig_need_device(&own);
    const site *second = first[1].api == first->api ? first + 1 : first;
    parcel sent = parcel_of_list(first_seed(), 1000000, 7);
    sent.options.route = FERRY_ROUTE_STAGED;
    parcel_open(&sent, second, first);
    require(parcel_deliver(&sent));
    parcel_close(&sent);
    rig_close(&own);
}

TEST(shapes_keep_their_place_in_streams)
{
    rig_need_device(usual_rig());
    FOR_EACH_PAIR (usual_rig(), dst, src) {
        if (dst->api == FERRY_API_HOST && src->api == FERRY_API_HOST)
            continue;
        FOR_EACH_ROUTE (route) {
            uint64_t seed = next_seed();
            parcel sent = parcel_random(PARCEL_REGION + seed / 3 % 2, seed, 200 * KIB);
            sent.options.route = route;
            parcel_open(&sent, dst, src);
            if (route && parcel_deliver(&sent))
                check_sequence(&sent);
            parcel_close(&sent);
        }
    }
}

static void replace_buffer(block *replaced, cl_mem_flags flags)
{
    const site *place = replaced->place;
    cl_int error = CL_SUCCESS;
    cl_mem memory = cl.CreateBuffer(place->opencl, flags, replaced->size, NULL, &error);
    assert_driver(error);
    ferry_buffer *wrapped = NULL;
    assert_ok(ferry_buffer_wrap_opencl(usual_rig()->context, memory, place->queue, NULL, &wrapped));
    assert_driver(cl.ReleaseMemObject(memory));
    block_release(replaced);
    *replaced = block_of(place, wrapped);
}

TEST(buffers_that_kernels_may_not_write_or_read)
{
    const site *device = rig_need(usual_rig(), FERRY_API_OPENCL, 0);
    for (int round = 0; round < 4; round++) {
        FOR_EACH_ROUTE (route) {
            parcel sent = parcel_random(PARCEL_REGION + round % 2, next_seed(), 50 * KIB);
            sent.options.route = route;
            parcel_open(&sent, device, device);
            replace_buffer(&sent.dst, CL_MEM_READ_ONLY);
            replace_buffer(&sent.src, round < 2 ? CL_MEM_READ_WRITE : CL_MEM_WRITE_ONLY);
            parcel_load(&sent);
            parcel_deliver(&sent);
            parcel_close(&sent);
        }
    }
}

int run_shapes(void)
{
    const struct CMUnitTest shapes[] = {
        cmocka_unit_test(random_shapes_on_every_pair_by_every_route),
        cmocka_unit_test(chunks_that_cut_rows_and_blocks),
        cmocka_unit_test(shapes_that_lap_the_least_staging),
        cmocka_unit_test(a_million_blocks),
        cmocka_unit_test(shapes_keep_their_place_in_streams),
        cmocka_unit_test(buffers_that_kernels_may_not_write_or_read),
    };
    return cmocka_run_group_tests(shapes, NULL, NULL);
}
