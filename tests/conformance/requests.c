/* Asynchronous copies: testing, waiting and reports. */
#include "base/clock.h"
#include "conformance/suite.h"

static void poll_until_done(ferry_request *request)
{
    int64_t deadline = clock_deadline(PATIENCE_MS);
    for (bool done = false; !done; clock_sleep(50 * NS_PER_US)) {
        assert_ok(ferry_request_test(request, &done));
        require(clock_ns() < deadline);
    }
}

static void check_report(ferry_request *request, size_t size)
{
    ferry_report report = {.size = sizeof report};
    assert_ok(ferry_request_report(request, &report));
    assert_int_equal(report.bytes, size);
    assert_int_not_equal(report.route, FERRY_ROUTE_AUTO);
    assert_true(report.seconds > 0);
}

/* Together the copies need more staging than there is, and are awaited last first. */
TEST(several_requests_between_every_pair)
{
    enum { COUNT = 4, SPAN = 600 * 1024 };
    FOR_EACH_PAIR (tight_rig(), dst, src) {
        block to = block_alloc(dst, (size_t)COUNT * SPAN);
        block from = block_alloc(src, (size_t)COUNT * SPAN);
        trial attempts[COUNT];
        ferry_request *requests[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            attempts[i] = (trial){&to,
                                  &from,
                                  i * SPAN + KIB,
                                  i * SPAN + 1,
                                  SPAN - 2 * KIB - i,
                                  .route = i % 2 ? FERRY_ROUTE_STAGED : FERRY_ROUTE_AUTO};
            trial_prepare(&attempts[i]);
        }
        for (size_t i = 0; i < COUNT; i++)
            assert_ok(trial_start(&attempts[i], &requests[i]));
        poll_until_done(requests[COUNT - 1]);
        for (size_t i = COUNT; i-- > 0;)
            assert_ok(ferry_request_wait(requests[i], i ? PATIENCE_MS : FERRY_WAIT_FOREVER));
        for (size_t i = 0; i < COUNT; i++) {
            require(trial_arrived(&attempts[i]));
            check_report(requests[i], attempts[i].size);
            ferry_request_release(requests[i]);
        }
        block_release(&from);
        block_release(&to);
    }
}

static void check_held_request(const site *place, ferry_route route)
{
    block to = block_alloc(place, MIB);
    block from = block_alloc(place, MIB);
    trial attempt = {&to, &from, .size = MIB, .route = route};
    require(trial_passes(&attempt));
    trial_prepare(&attempt);
    lane producer;
    lane_open(&producer, place, LANE_CREATED);
    lane_hold(&producer, PATIENCE_MS);

    ferry_copy_options options = trial_options(&attempt);
    options.src_stream = producer.stream;
    ferry_request *request = NULL;
    ferry_report report = {.size = sizeof report};
    bool done = true;
    assert_ok(ferry_copy_async(to.buffer, 0, from.buffer, 0, MIB, &options, &request));
    assert_refused(ferry_request_wait(request, 0), FERRY_TIMEOUT, "");
    assert_refused(ferry_request_wait(request, 10), FERRY_TIMEOUT, "");
    assert_ok(ferry_request_test(request, &done));
    assert_ok(ferry_request_report(request, &report));
    assert_false(done);
    assert_true(report.seconds == 0);

    lane_release(&producer);
    assert_ok(ferry_request_wait(request, INT64_MAX));
    assert_ok(ferry_request_wait(request, 0));
    require(trial_arrived(&attempt));
    check_report(request, MIB);
    ferry_request_release(request);
    lane_close(&producer);
    block_release(&from);
    block_release(&to);
}

TEST(a_timeout_cancels_nothing)
{
    FOR_EACH_SITE (usual_rig(), place) {
        if (place->api != FERRY_API_HOST)
            check_held_request(place, FERRY_ROUTE_LOCAL);
        if (place->api == FERRY_API_CUDA)
            check_held_request(place, FERRY_ROUTE_STAGED);
    }
}

TEST(the_current_cuda_context_is_left_alone)
{
    const site *gpu = rig_need(usual_rig(), FERRY_API_CUDA, 0);
    CUcontext own = NULL;
    CUcontext current = NULL;
    assert_driver(cu.CtxCreate(&own, 0, 0));
    FOR_EACH_SITE (usual_rig(), other) {
        check_copy(other, gpu, MIB, FERRY_ROUTE_STAGED);
        check_copy(gpu, other, KIB, FERRY_ROUTE_AUTO);
        assert_driver(cu.CtxGetCurrent(&current));
        assert_ptr_equal(current, own);
    }
    assert_driver(cu.CtxDestroy(own));
    check_copy(gpu, gpu, MIB, FERRY_ROUTE_ZERO_COPY);
    assert_driver(cu.CtxGetCurrent(&current));
    assert_null(current);
}

int run_requests(void)
{
    const struct CMUnitTest requests[] = {
        cmocka_unit_test(several_requests_between_every_pair),
        cmocka_unit_test(a_timeout_cancels_nothing),
        cmocka_unit_test(the_current_cuda_context_is_left_alone),
    };
    return cmocka_run_group_tests(requests, NULL, NULL);
}
