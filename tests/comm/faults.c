/* Ranks that die, stop, stay away, disagree or give up. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "comm/suite.h"
#include "fake_cuda/control.h"

enum { SHORT_TIMEOUT_MS = 1500 };

static const ferry_transport transports[] = {FERRY_TRANSPORT_SHM, FERRY_TRANSPORT_NET,
                                             FERRY_TRANSPORT_IPC};

static void lose_rank_1(rank_proc *self)
{
    assert_ok(checked_all_reduce(self, 200003, 0));
    rank_procs_barrier(self); /* or the fault could strike a rank that is still in that call */
    if (self->rank == 1)
        signal_self_soon(self->spec->variant);
    reduce_until_failure(self, "failed: rank 1 ");
    rank_procs_signal(); /* a rank that left now would be a second loss */
    rank_procs_await(self->size - 1);
}

TEST(a_killed_rank_is_named)
{
    for (size_t i = 0; i < COUNT_OF(transports); i++)
        rank_procs_run((rank_procs_spec){lose_rank_1, 4, .transport = transports[i],
                                         .victims = 1U << 1, .variant = SIGKILL});
}

TEST(a_stopped_rank_is_named)
{
    for (size_t i = 0; i < 2; i++)
        rank_procs_run((rank_procs_spec){lose_rank_1, 3, "host", transports[i], SHORT_TIMEOUT_MS,
                                         .victims = 1U << 1, .variant = SIGSTOP});
}

static void sleep_through_the_timeout(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 100 * KIB);
    ferry_request *pending = NULL;
    if (self->rank == 0)
        assert_ok(ferry_receive(self->comm, own.buffer, 0, own.size, 1, 0, NULL, &pending));
    rank_procs_barrier(self);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec later = {.it_value.tv_sec = 2, .it_interval.tv_sec = 1};
    require(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    require(timer_settime(timer, 0, &later, NULL) == 0);
    raise(SIGSTOP);
    timer_delete(timer);
    clock_sleep(50 * NS_PER_MS); /* so that the watchdog looks before the message moves */
    if (self->rank == 0)
        assert_ok(ferry_request_wait(pending, FERRY_WAIT_FOREVER));
    else
        pass_pattern(self, &own, 1, 0, 1);
    require(test_buffer_holds(&own, 1));
    ferry_request_release(pending);
    test_buffer_release(&own);
}

TEST(a_job_that_is_suspended_for_longer_than_its_timeout_goes_on)
{
    rank_procs_run(
        (rank_procs_spec){sleep_through_the_timeout, 2, "host", .timeout_ms = SHORT_TIMEOUT_MS});
}

/* Each rank waits for the next, and the first has waited longest. The last makes no call. */
static void wait_in_a_chain(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 64);
    rank_procs_barrier(self);
    clock_sleep(self->rank * 50 * NS_PER_MS);
    if (self->rank < self->size - 1) {
        assert_refused(ferry_receive(self->comm, own.buffer, 0, 64, self->rank + 1, 0, NULL, NULL),
                       FERRY_RANK_FAILED, "failed: rank 3 has stalled");
        rank_procs_signal();
    }
    rank_procs_await(self->size - 1);
    assert_refused(ferry_barrier(self->comm, NULL, NULL), FERRY_RANK_FAILED, "failed: rank 3 ");
    test_buffer_release(&own);
}

TEST(an_absent_rank_is_named_behind_a_chain_of_waiting_ones)
{
    for (size_t i = 0; i < 2; i++)
        rank_procs_run((rank_procs_spec){wait_in_a_chain, 4, "host", transports[i],
                                         .timeout_ms = SHORT_TIMEOUT_MS});
}

static void miss_a_collective(rank_proc *self)
{
    if (self->rank != 3) {
        reduce_until_failure(self, "failed: rank 3 ");
        rank_procs_signal();
    } else if (self->spec->variant) {
        return;
    }
    rank_procs_await(self->size - 1);
}

TEST(a_rank_that_misses_a_collective_or_has_left_is_named)
{
    rank_procs_run((rank_procs_spec){miss_a_collective, 5, "host", .timeout_ms = SHORT_TIMEOUT_MS});
    for (size_t i = 0; i < 2; i++)
        rank_procs_run(
            (rank_procs_spec){miss_a_collective, 5, "host", transports[i], .variant = 1});
}

enum { BY_COUNT, BY_TYPE, BY_REDUCTION, BY_ROOT, BY_CALL, DISAGREEMENTS };

static void disagree(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 4096);
    test_buffer_fill(&own, self->rank);
    for (int kind = 0; kind < DISAGREEMENTS; kind++) {
        int odd = self->rank == 2 ? kind : -1;
        ferry_comm *comm;
        assert_ok(ferry_comm_create(self->devices.context, self->rank, self->size,
                                    rank_procs_allgather, self, NULL, &comm));
        ferry_status status =
            odd == BY_CALL
                ? ferry_broadcast(comm, own.buffer, 0, 1000, FERRY_TYPE_FP32, 0, NULL, NULL)
                : ferry_reduce(comm, own.buffer, 0, own.buffer, 0, 1000 + (odd == BY_COUNT),
                               odd == BY_TYPE ? FERRY_TYPE_INT32 : FERRY_TYPE_FP32,
                               odd == BY_REDUCTION ? FERRY_MAX : FERRY_SUM, odd == BY_ROOT, NULL,
                               NULL);
        assert_refused(status, FERRY_RANK_FAILED, "disagrees");
        require(strstr(ferry_last_error(), "rank 2") && test_buffer_holds(&own, self->rank));
        rank_procs_barrier(self);
        assert_ok(ferry_comm_destroy(comm));
    }
    test_buffer_release(&own);
}

TEST(ranks_that_disagree_all_fail_and_nothing_is_written)
{
    rank_procs_run((rank_procs_spec){disagree, 5, "host", .bare = true});
}

static void *abort_soon(void *comm)
{
    clock_sleep(50 * NS_PER_MS);
    return ferry_comm_abort(comm, "out of \033[2Jpatience") == FERRY_OK ? comm : NULL;
}

static void give_up(rank_proc *self)
{
    const char *news = "rank 2 aborted: out of ?[2Jpatience";
    test_buffer own = test_buffer_alloc(self->place, 64);
    pthread_t aborter;
    ferry_request *pending;
    assert_ok(ferry_send(self->comm, own.buffer, 0, 64, (self->rank + 1) % 3, 1, NULL, &pending));
    rank_procs_barrier(self);
    bool aborts = self->rank == 2;
    require(!aborts || pthread_create(&aborter, NULL, abort_soon, self->comm) == 0);
    assert_refused(
        ferry_receive(self->comm, own.buffer, 0, 64, (self->rank + 1) % 3, 2, NULL, NULL),
        FERRY_RANK_FAILED, news);
    assert_refused(ferry_request_wait(pending, FERRY_WAIT_FOREVER), FERRY_RANK_FAILED, news);
    ferry_request_release(pending);
    void *aborted = NULL;
    require(!aborts || (pthread_join(aborter, &aborted) == 0 && aborted));
    test_buffer_release(&own);
}

TEST(an_abort_ends_every_call_on_every_rank)
{
    for (size_t i = 0; i < 2; i++)
        rank_procs_run((rank_procs_spec){give_up, 3, "host", .transport = transports[i]});
}

static void fail_in_the_driver(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 3 * MIB);
    pass_pattern(self, &own, 0, 1, 1);
    int culprit = self->spec->variant;
    require(self->rank != culprit || fake_cuda_set_faults("copy-stream"));
    assert_refused((self->rank == 0 ? ferry_send : ferry_receive)(
                       self->comm, own.buffer, 0, own.size, !self->rank, 0, NULL, NULL),
                   FERRY_RANK_FAILED, culprit ? "failed: rank 1 " : "failed: rank 0 ");
    fake_cuda_clear_errors();
    test_buffer_release(&own);
}

TEST(a_copy_that_fails_on_either_side_fails_both)
{
    for (size_t i = 0; i < COUNT_OF(transports); i++)
        for (int culprit = transports[i] == FERRY_TRANSPORT_IPC; culprit < 2; culprit++)
            rank_procs_run((rank_procs_spec){fail_in_the_driver, .transport = transports[i],
                                             .variant = culprit});
}

static void refuse_to_join(rank_proc *self)
{
    ferry_comm_options options = {sizeof options, .transport = self->rank ? 99 : 0};
    assert_refused(ferry_comm_create(self->devices.context, self->rank, 2, rank_procs_allgather,
                                     self, &options, &self->comm),
                   self->rank ? FERRY_INVALID : FERRY_RANK_FAILED,
                   self->rank ? "transport" : "rank 1 cannot join");
}

/* The version is the first thing gathered, and the only one of its size. */
static int gather_other_version(void *argument, const void *mine, void *all, size_t size)
{
    rank_procs_allgather(argument, mine, all, size);
    if (size == sizeof(uint32_t))
        ((uint32_t *)all)[!((rank_proc *)argument)->rank]++;
    return 0;
}

static void meet_strangers(rank_proc *self)
{
    refuse_to_join(self);
    assert_refused(ferry_comm_create(self->devices.context, self->rank, 2, gather_other_version,
                                     self, NULL, &self->comm),
                   FERRY_UNSUPPORTED, "wire format");
}

TEST(a_rank_with_bad_options_or_another_version_fails_the_creation)
{
    rank_procs_run((rank_procs_spec){meet_strangers, 2, "host", .bare = true});
}

/* A file in /dev/shm can outlive a process only while it has a name. */
static void require_no_named_memory(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    require(maps);
    for (char line[1024]; fgets(line, sizeof line, maps);)
        if (strstr(line, "/dev/shm/") && !strstr(line, "(deleted)"))
            fail_test("this would stay behind: %s", line);
    fclose(maps);
}

static void die_with_memory_shared(rank_proc *self)
{
    assert_ok(checked_all_reduce(self, 200003, 0));
    require(count_private_segments() > 0);
    require_no_named_memory();
    rank_procs_barrier(self);
    if (self->rank < 2)
        raise(SIGKILL);
    reduce_until_failure(self, "is lost");
}

static void let_ucx_choose(int rank)
{
    (void)rank;
    unsetenv("UCX_TLS"); /* UCX_NET_DEVICES still keeps it on loopback */
}

TEST(shared_memory_is_private_and_goes_with_kill_9)
{
    for (size_t i = 0; i < 2; i++)
        rank_procs_run((rank_procs_spec){die_with_memory_shared, 3, .transport = transports[i],
                                         .prepare = let_ucx_choose, .victims = 3});
}

int run_faults(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_rank_is_named),
        cmocka_unit_test(a_stopped_rank_is_named),
        cmocka_unit_test(a_job_that_is_suspended_for_longer_than_its_timeout_goes_on),
        cmocka_unit_test(an_absent_rank_is_named_behind_a_chain_of_waiting_ones),
        cmocka_unit_test(a_rank_that_misses_a_collective_or_has_left_is_named),
        cmocka_unit_test(ranks_that_disagree_all_fail_and_nothing_is_written),
        cmocka_unit_test(an_abort_ends_every_call_on_every_rank),
        cmocka_unit_test(a_copy_that_fails_on_either_side_fails_both),
        cmocka_unit_test(a_rank_with_bad_options_or_another_version_fails_the_creation),
        cmocka_unit_test(shared_memory_is_private_and_goes_with_kill_9),
    };
    return cmocka_run_group_tests_name("faults", tests, NULL, NULL);
}
