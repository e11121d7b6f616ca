/* Releasing, closing and forking while copies are in flight. */
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/suite.h"
#include "support/notice.h"

#define SIZE (2 * MIB)

static notice released;

static block noticed_block(const site *place)
{
    site noticed = *place;
    noticed.allocation = notice_options(&released);
    noticed.allocation.pinned_for = place->allocation.pinned_for;
    return block_of(place, block_alloc(&noticed, SIZE).buffer);
}

/* With both its handles gone and nobody calling, the copy still ends. */
TEST(a_copy_outlives_its_source_and_its_request)
{
    FOR_EACH_PAIR (tight_rig(), dst, src) {
        block to = noticed_block(dst);
        block from = block_alloc(src, SIZE);
        trial attempt = {&to, &from, .size = SIZE, .route = FERRY_ROUTE_STAGED};
        ferry_request *request = NULL;
        trial_prepare(&attempt);
        assert_ok(trial_start(&attempt, &request));
        assert_ok(trial_start(&attempt, NULL));
        ferry_request_release(request);
        block_release(&from);
        block_release(&to);
        notice_await(&released);
    }
}

TEST(wrapped_memory_is_complete_at_on_release)
{
    const rig *shared = tight_rig();
    FOR_EACH_SITE (shared, src) {
        ferry_buffer_options options = notice_options(&released);
        ferry_buffer *buffer = NULL;
        unsigned char *bytes = pattern_create(SIZE, 1);
        assert_ok(ferry_buffer_wrap_host(shared->context, bytes, SIZE, &options, &buffer));
        block to = block_of(&shared->sites[0], buffer);
        block from = block_alloc(src, SIZE);
        trial attempt = {&to, &from, .size = SIZE};
        trial_prepare(&attempt);
        assert_ok(trial_start(&attempt, NULL));
        block_release(&from);
        block_release(&to);
        notice_await(&released);
        require(trial_arrived(&attempt));
        free(bytes);
    }
}

TEST(closing_waits_for_copies_and_handles_outlive_it)
{
    static rig own;
    block sources[COUNT_OF(own.sites)];
    ferry_request *requests[COUNT_OF(own.sites)];
    rig_open(&own, NULL, NULL);
    size_t count = own.count;
    unsigned char *bytes = pattern_create(count * SIZE, 0);
    ferry_buffer *target = NULL;
    assert_ok(ferry_buffer_wrap_host(own.context, bytes, count * SIZE, NULL, &target));
    for (size_t i = 0; i < count; i++) {
        sources[i] = block_alloc(&own.sites[i], SIZE);
        block_fill(&sources[i], i + 1);
    }
    for (size_t i = 0; i < count; i++)
        assert_ok(
            ferry_copy_async(target, i * SIZE, sources[i].buffer, 0, SIZE, NULL, &requests[i]));
    rig_close(&own);

    for (size_t i = 0; i < count; i++) {
        require(block_holds(&(block){&own.sites[0], NULL, bytes + i * SIZE, SIZE}, i + 1));
        assert_refused(ferry_copy(target, 0, sources[i].buffer, 0, 1, NULL), FERRY_INVALID, "");
        ferry_request_release(requests[i]);
        block_release(&sources[i]);
    }
    ferry_buffer_release(target);
    free(bytes);
}

TEST(a_held_copy_keeps_its_buffers_and_its_context)
{
    static rig own;
    ferry_options impatient = {.size = sizeof impatient, .close_timeout_ms = 10};
    rig_open(&own, &impatient, rig_need(usual_rig(), FERRY_API_CUDA, 0)->name);
    const site *gpu = rig_need(&own, FERRY_API_CUDA, 0);
    block to = block_alloc(gpu, SIZE);
    block from = noticed_block(gpu);
    trial attempt = {&to, &from, .size = SIZE, .route = FERRY_ROUTE_STAGED};
    require(trial_passes(&attempt));
    trial_prepare(&attempt);

    lane producer;
    lane_open(&producer, gpu, LANE_CREATED);
    lane_hold(&producer, PATIENCE_MS);
    ferry_copy_options options = trial_options(&attempt);
    options.src_stream = producer.stream;
    ferry_request *request = NULL;
    assert_ok(ferry_copy_async(to.buffer, 0, from.buffer, 0, SIZE, &options, &request));
    block_release(&from);
    assert_refused(ferry_close(own.context), FERRY_TIMEOUT, "");
    assert_int_equal(atomic_load(&released), 0);

    lane_release(&producer);
    assert_ok(ferry_request_wait(request, PATIENCE_MS));
    notice_await(&released);
    require(trial_arrived(&attempt));
    check_copy(gpu, gpu, KIB, FERRY_ROUTE_AUTO);
    ferry_request_release(request);
    lane_close(&producer);
    block_release(&to);
    rig_close(&own);
}

static bool all_refused_in_child(const rig *shared, trial *attempt, ferry_request *request)
{
    ferry_device *device = NULL;
    ferry_buffer *buffer = NULL;
    bool refused = trial_copy(attempt) == FERRY_FORKED &&
                   ferry_request_wait(request, FERRY_WAIT_FOREVER) == FERRY_FORKED &&
                   ferry_device_find(shared->context, "host", &device) == FERRY_FORKED &&
                   ferry_buffer_alloc(shared->sites[0].device, 1, NULL, &buffer) == FERRY_FORKED;
    ferry_request_release(request);
    ferry_buffer_release(attempt->src->buffer);
    return refused && ferry_close(shared->context) == FERRY_FORKED;
}

TEST(handles_inherited_through_fork_are_refused)
{
    const rig *shared = usual_rig();
    const site *place = &shared->sites[shared->count > 1];
    block to = block_alloc(place, SIZE);
    block from = block_alloc(place, SIZE);
    trial attempt = {&to, &from, .size = SIZE, .route = FERRY_ROUTE_STAGED};
    ferry_request *request = NULL;
    trial_prepare(&attempt);
    assert_ok(trial_start(&attempt, &request));

    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_MS / 1000);
        _exit(!all_refused_in_child(shared, &attempt, request));
    }
    int status = -1;
    require(child > 0 && waitpid(child, &status, 0) == child);
    assert_int_equal(status, 0);
    require(trial_succeeded(&attempt, ferry_request_wait(request, PATIENCE_MS)));
    ferry_request_release(request);
    block_release(&from);
    block_release(&to);
}

int run_lifetime(void)
{
    const struct CMUnitTest lifetime[] = {
        cmocka_unit_test(a_copy_outlives_its_source_and_its_request),
        cmocka_unit_test(wrapped_memory_is_complete_at_on_release),
        cmocka_unit_test(closing_waits_for_copies_and_handles_outlive_it),
        cmocka_unit_test(a_held_copy_keeps_its_buffers_and_its_context),
        cmocka_unit_test(handles_inherited_through_fork_are_refused),
    };
    return cmocka_run_group_tests(lifetime, NULL, NULL);
}
