/* A prepared transfer delivers fresh data at every start, and allocates nothing then. */
#include "conformance/suite.h"
#include "support/notice.h"
#include "support/sequence.h"

enum { RUNS = 3 };

/* Every kind of copy in both directions. Gives the number of allocations that the runs made. */
static uint64_t check_reruns(const rig *shared, const site *a, const site *b, ferry_route route,
                             size_t most_bytes)
{
    static uint64_t seed;
    parcel parcels[2 * PARCEL_KINDS];
    for (size_t i = 0; i < COUNT_OF(parcels); i++) {
        parcels[i] = parcel_random(i / 2, first_seed() + seed++, most_bytes);
        parcels[i].options.route = route;
        parcel_open(&parcels[i], i % 2 ? a : b, i % 2 ? b : a);
    }
    ferry_prepared *set = prepare_parcels(shared->context, parcels, COUNT_OF(parcels));
    uint64_t allocations = usage_of(shared->context).driver_allocations;
    for (int run = 0; run < RUNS; run++) {
        assert_ok(ferry_prepared_start(set, NULL));
        ferry_status status = ferry_prepared_wait(set, PATIENCE_MS);
        for (size_t i = 0; i < COUNT_OF(parcels); i++) {
            ferry_report report = {.size = sizeof report};
            parcel_check(&parcels[i], status);
            assert_ok(ferry_prepared_report(set, i, &report));
            assert_int_equal(report.bytes, parcels[i].bytes);
            parcel_load(&parcels[i]);
        }
    }
    allocations = usage_of(shared->context).driver_allocations - allocations;
    ferry_prepared_release(set);
    for (size_t i = 0; i < COUNT_OF(parcels); i++)
        parcel_close(&parcels[i]);
    return allocations;
}

TEST(reruns_between_every_pair)
{
    FOR_EACH_PAIR (usual_rig(), a, b)
        if (a <= b && check_reruns(usual_rig(), a, b, FERRY_ROUTE_AUTO, 200 * KIB) != 0)
            fail_test("a start allocated between %s and %s", a->name, b->name);
}

/* Where a set's rings do not fit the pool together, they are pinned in turn. */
TEST(reruns_that_queue_for_the_least_staging)
{
    FOR_EACH_PAIR (tight_rig(), a, b)
        if (a <= b)
            check_reruns(tight_rig(), a, b, FERRY_ROUTE_STAGED, 600 * KIB);
}

TEST(runs_keep_their_place_in_streams)
{
    uint64_t seed = first_seed();
    const site *device = rig_need_device(usual_rig());
    FOR_EACH_SITE (usual_rig(), other) {
        FOR_EACH_ROUTE (route) {
            seed++;
            parcel sent = parcel_random(seed % PARCEL_KINDS, seed, 200 * KIB);
            sent.options.route = route;
            parcel_open(&sent, seed % 2 ? device : other, seed % 2 ? other : device);
            if (parcel_deliver(&sent))
                check_prepared_sequence(&sent, usual_rig()->context);
            parcel_close(&sent);
        }
    }
}

TEST(a_run_outlives_its_set_and_holds_its_buffers)
{
    static notice released;
    const site *gpu = rig_need(usual_rig(), FERRY_API_CUDA, 0);
    parcel sent = noticed_parcel(gpu, &released);
    ferry_prepared *set = prepare_parcels(usual_rig()->context, &sent, 1);
    lane work;
    lane_open(&work, gpu, LANE_CREATED);

    lane_hold(&work, PATIENCE_MS);
    assert_ok(ferry_prepared_start(set, &work.stream));
    bool done = true;
    assert_ok(ferry_prepared_test(set, &done));
    assert_false(done);
    assert_int_equal(ferry_prepared_wait(set, 1), FERRY_TIMEOUT);
    ferry_prepared_release(set);
    block_release(&sent.src);
    assert_int_equal(atomic_load(&released), 0);
    lane_release(&work);
    lane_close(&work);

    parcel_check_result(&sent, FERRY_OK, &sent.dst);
    notice_await(&released);
    parcel_close(&sent);
}

TEST(an_empty_set_runs)
{
    ferry_prepared *set = prepare_parcels(usual_rig()->context, NULL, 0);
    assert_ok(ferry_prepared_start(set, NULL));
    assert_ok(ferry_prepared_wait(set, PATIENCE_MS));
    ferry_prepared_release(set);
}

int run_prepared(void)
{
    const struct CMUnitTest prepared[] = {
        cmocka_unit_test(reruns_between_every_pair),
        cmocka_unit_test(reruns_that_queue_for_the_least_staging),
        cmocka_unit_test(runs_keep_their_place_in_streams),
        cmocka_unit_test(a_run_outlives_its_set_and_holds_its_buffers),
        cmocka_unit_test(an_empty_set_runs),
    };
    return cmocka_run_group_tests(prepared, NULL, NULL);
}
