/* Work that fails, or never ends, beside a copy: the copy says so, and no call waits for ever. */
#include "stand_in/suite.h"
#include "support/lane.h"
#include "support/notice.h"

#define SIZE (2 * MIB)
enum { PATIENCE_MS = 30000 };

/* The stream's error stays in its own context, where none of the copy's queues can see it. */
static void check_failing_stream(bool producer)
{
    machine_open("", NULL, NULL);
    block to = block_alloc(gpu0, SIZE);
    block from = block_alloc(gpu0, SIZE);
    block other_to = block_alloc(gpu1, SIZE);
    block other_from = block_alloc(gpu1, SIZE);
    lane failing;
    lane_open(&failing, gpu1, LANE_CREATED);
    lane_hold(&failing, PATIENCE_MS);
    set_faults("copy-stream:1");
    lane_copy(&failing, &other_to, &other_from);

    ferry_copy_options options = {.size = sizeof options};
    *(producer ? &options.src_stream : &options.dst_stream) = failing.stream;
    ferry_request *request = NULL;
    assert_ok(ferry_copy_async(to.buffer, 0, from.buffer, 0, KIB, &options, &request));
    lane_release(&failing);
    assert_refused(ferry_request_wait(request, PATIENCE_MS), FERRY_DRIVER_ERROR, "CUDA_ERROR_");

    ferry_request_release(request);
    set_faults("");
    fake_cuda_clear_errors();
    lane_close(&failing);
    block_release(&other_from);
    block_release(&other_to);
    block_release(&from);
    block_release(&to);
    rig_close(&machine);
}

TEST(an_error_on_the_callers_stream_fails_the_copy)
{
    check_failing_stream(true);
    check_failing_stream(false);
}

/* Its first chunk never ends, and its second is refused. */
static void get_stuck(trial *attempt)
{
    require(trial_passes(attempt));
    set_faults("hang:0-host,copy-call=2");
    assert_refused(trial_copy(attempt), FERRY_DRIVER_ERROR, "CUDA_ERROR_");
}

TEST(a_pool_lost_to_a_stuck_copy_refuses_the_next)
{
    ferry_options options = {.size = sizeof options, .staging_limit = MIN_STAGING};
    machine_open("", &options, NULL);
    static notice released;
    site noticed = *gpu0;
    noticed.allocation = notice_options(&released);
    block to = block_alloc(gpu1, SIZE);
    block from = block_alloc(&noticed, SIZE);
    trial attempt = {&to, &from, .size = SIZE, .route = FERRY_ROUTE_STAGED};
    get_stuck(&attempt);

    ferry_request *request = NULL;
    assert_ok(trial_start(&attempt, &request));
    assert_refused(ferry_request_wait(request, PATIENCE_MS / 10), FERRY_NO_MEMORY, "never ended");
    ferry_request_release(request);

    block_release(&from);
    set_faults("");
    notice_await(&released);
    check_copy(gpu1, gpu0, SIZE, FERRY_ROUTE_STAGED);
    block_release(&to);
    machine_close();
}

/* Freeing pinned memory waits for every device. The stuck copy keeps its context for good. */
TEST(closing_does_not_wait_for_a_stuck_copy)
{
    static ferry_context *volatile kept;
    machine_open("", NULL, NULL);
    check_copy(gpu1, gpu0, KIB, FERRY_ROUTE_STAGED);
    block to = block_alloc(gpu1, SIZE);
    block from = block_alloc(gpu0, SIZE);
    get_stuck(&(trial){&to, &from, .size = SIZE, .route = FERRY_ROUTE_STAGED});
    block_release(&from);
    block_release(&to);
    kept = machine.context;
    assert_ok(ferry_close(kept));
    set_faults("");
}

int run_hangs(void)
{
    const struct CMUnitTest hangs[] = {
        cmocka_unit_test(an_error_on_the_callers_stream_fails_the_copy),
        cmocka_unit_test(a_pool_lost_to_a_stuck_copy_refuses_the_next),
        cmocka_unit_test(closing_does_not_wait_for_a_stuck_copy),
    };
    return cmocka_run_group_tests(hangs, NULL, NULL);
}
