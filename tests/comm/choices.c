/* Ranks follow the planner's timings, and pending messages cost linear time. */
#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "comm/suite.h"
#include "support/proof_file.h"
#include "support/weights.h"

static void settle_on_shm(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, MIB);
    uint64_t seed = 0;
    do {
        clock_sleep(20 * NS_PER_MS);
        pass_pattern(self, &own, 0, 1, ++seed);
        assert_int_equal(peer_of(self->comm, !self->rank).transport, FERRY_TRANSPORT_SHM);
    } while (strstr(peer_of(self->comm, !self->rank).reason, " still "));
    require(strstr(peer_of(self->comm, !self->rank).reason, "times as long"));
    test_buffer_release(&own);
}

TEST(an_ipc_that_timed_slower_is_passed_over)
{
    rank_procs_run((rank_procs_spec){settle_on_shm, 2, "cuda:0,cuda:1", .faults = "slow:0-1=20"});
}

static void see_own_gpu_only(int rank)
{
    setenv("CUDA_VISIBLE_DEVICES", rank ? "1" : "0", 1);
}

static void take_ipc(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, MIB);
    pass_pattern(self, &own, 0, 1, 1);
    assert_int_equal(peer_of(self->comm, !self->rank).transport, self->spec->variant);
    test_buffer_release(&own);
}

TEST(ranks_that_see_one_gpu_each_prove_and_take_ipc)
{
    rank_procs_spec spec = {take_ipc, .transport = FERRY_TRANSPORT_IPC, .cache = "one each",
                            .prepare = see_own_gpu_only, .variant = FERRY_TRANSPORT_IPC};
    rank_procs_run(spec);
    spec.cache = NULL;
    spec.faults = "corrupt:0-1=64K";
    spec.variant = FERRY_TRANSPORT_SHM;
    rank_procs_run(spec);
}

static void send_weights(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 4 * MIB);
    unsigned char *weights = pattern_create(own.size, 1);
    make_weight_like(weights, own.size, FERRY_TYPE_BF16);
    test_buffer_write(&own, 0, weights, own.size);
    free(weights);
    assert_ok(ferry_prove(own.buffer, own.buffer, FERRY_PROVE_COMPRESSION));
    ferry_message_options options = {.size = sizeof options, .type = FERRY_TYPE_BF16};
    assert_ok((self->rank ? ferry_receive : ferry_send)(self->comm, own.buffer, 0, own.size,
                                                        !self->rank, 0, &options, NULL));
    ferry_peer_info info = peer_of(self->comm, !self->rank);
    if (self->rank == 0 && self->spec->variant >= 0)
        assert_int_equal(info.wire_bytes_sent < info.bytes_sent, self->spec->variant);
    test_buffer_release(&own);
}

static void send_weights_timed(const char *fastest, bool compresses)
{
    char home[PATH_MAX];
    char path[PATH_MAX + 16];
    snprintf(home, sizeof home, "%s/codec", getenv("XDG_CACHE_HOME"));
    snprintf(path, sizeof path, "%s/site.json", home);
    proof_file_rig(home, fastest, path);
    setenv("GPUFERRY_PROOF_FILE", path, 1);
    rank_procs_run((rank_procs_spec){send_weights, 2, "cuda:0,cuda:1", FERRY_TRANSPORT_SHM,
                                     .cache = fastest, .variant = compresses});
    unsetenv("GPUFERRY_PROOF_FILE");
}

TEST(ranks_compress_only_where_that_timed_faster)
{
    rank_procs_run((rank_procs_spec){send_weights, 2, "cuda:0,cuda:1", FERRY_TRANSPORT_SHM,
                                     .cache = "codec", .variant = -1});
    send_weights_timed("staged", false);
    send_weights_timed("staged-compressed", true);
}

static double processor_seconds_for(ferry_comm *const comms[2], ferry_buffer *const bytes[2],
                                    size_t count)
{
    ferry_request **requests = calloc(count, sizeof(ferry_request *));
    require(requests);
    clock_t start = clock();
    for (size_t i = 0; i < count; i++)
        assert_ok(ferry_send(comms[0], bytes[0], 0, 8, 1, 0, NULL, &requests[i]));
    for (size_t i = 0; i < count; i++)
        assert_ok(ferry_receive(comms[1], bytes[1], 0, 8, 0, 0, NULL, NULL));
    for (size_t i = 0; i < count; i++) {
        assert_ok(ferry_request_wait(requests[i], FERRY_WAIT_FOREVER));
        ferry_request_release(requests[i]);
    }
    free(requests);
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

/* Linear cost gives a ratio of 1, and quadratic cost one of BATCHES. */
static void pile_up_sends(rank_proc *self)
{
    enum { BATCH = 100, BATCHES = 64, MARGIN = 10 };
    ferry_device *const devices[2] = {self->place->device, self->place->device};
    test_buffer own[2] = {test_buffer_alloc(self->place, 8), test_buffer_alloc(self->place, 8)};
    ferry_buffer *const bytes[2] = {own[0].buffer, own[1].buffer};
    ferry_comm *comms[2];
    assert_ok(ferry_comm_create_local(self->devices.context, devices, 2, NULL, comms));
    double apart = 0;
    for (int i = 0; i < BATCHES; i++)
        apart += processor_seconds_for(comms, bytes, BATCH);
    double together = processor_seconds_for(comms, bytes, (size_t)BATCH * BATCHES);
    if (together > MARGIN * apart)
        fail_test("pending at once they cost %.3f s, and in batches %.3f s", together, apart);
    for (int i = 0; i < 2; i++) {
        assert_ok(ferry_comm_destroy(comms[i]));
        test_buffer_release(&own[i]);
    }
}

TEST(pending_messages_cost_linear_time)
{
    rank_procs_run((rank_procs_spec){pile_up_sends, 1, "host", .bare = true});
}

int run_choices(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ipc_that_timed_slower_is_passed_over),
        cmocka_unit_test(ranks_that_see_one_gpu_each_prove_and_take_ipc),
        cmocka_unit_test(ranks_compress_only_where_that_timed_faster),
        cmocka_unit_test(pending_messages_cost_linear_time),
    };
    return cmocka_run_group_tests_name("choices", tests, NULL, NULL);
}
