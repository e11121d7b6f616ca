/*
 * A sender fails while its receiver's copy is under way, and goes on to use its buffer and its
 * pool. The receiver must not succeed with what it finds there, even if it never hears of the
 * failure.
 */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "comm/suite.h"
#include "fake_cuda/control.h"

enum { SENDER, RECEIVER, BYSTANDER, RANKS };
enum { FIRST_SEED = 1, SENT_SEED, LATER_SEED };
/* More than a mailbox holds, so that the ABORT behind them is never delivered. */
enum { BACKLOG = 2000 };
#define SIZE (64 * KIB)

static uint64_t copies(void)
{
    fake_cuda_counters now;
    fake_cuda_read_counters(&now);
    return now.copies;
}

static void stop_process(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    require(kill(pid, SIGSTOP) == 0);
    for (char state = 0; state != 'T'; clock_sleep(NS_PER_MS)) {
        FILE *file = fopen(path, "re");
        require(file && fscanf(file, "%*s %*s %c", &state) == 1);
        fclose(file);
    }
}

static void receive_slowly(rank_proc *self, const test_buffer *own)
{
    ferry_request *request;
    uint64_t before = copies();
    require(fake_cuda_set_faults("hang:0-1,hang:host-1"));
    assert_ok(ferry_receive(self->comm, own->buffer, 0, SIZE, SENDER, 0, NULL, &request));
    while (copies() == before)
        clock_sleep(NS_PER_MS);
    rank_procs_signal();
    rank_procs_await(2);
    require(fake_cuda_set_faults(""));
    ferry_status status = ferry_request_wait(request, FERRY_WAIT_FOREVER);
    require(status == FERRY_RANK_FAILED || test_buffer_holds(own, SENT_SEED));
    ferry_request_release(request);
}

static void fail_and_go_on(rank_proc *self, ferry_comm *other, const test_buffer *own,
                           pid_t receiver)
{
    ferry_request *request;
    ferry_request *unused;
    test_buffer_fill(own, SENT_SEED);
    assert_ok(ferry_send(self->comm, own->buffer, 0, SIZE, RECEIVER, 0, NULL, &request));
    rank_procs_await(1);
    stop_process(receiver);
    for (int i = 0; i < BACKLOG; i++)
        assert_ok(ferry_send(self->comm, own->buffer, 0, 0, RECEIVER, 1, NULL, &unused));
    assert_ok(ferry_comm_abort(self->comm, "enough"));
    assert_refused(ferry_request_wait(request, FERRY_WAIT_FOREVER), FERRY_RANK_FAILED, "enough");

    test_buffer_fill(own, LATER_SEED);
    assert_ok(ferry_send(other, own->buffer, 0, SIZE, BYSTANDER, 0, NULL, NULL));
    raise(SIGKILL);
}

static void continue_after_the_sender(ferry_comm *other, const test_buffer *own, pid_t receiver)
{
    assert_ok(ferry_receive(other, own->buffer, 0, SIZE, SENDER, 0, NULL, NULL));
    assert_refused(ferry_receive(other, own->buffer, 0, SIZE, SENDER, 0, NULL, NULL),
                   FERRY_RANK_FAILED, "lost");
    rank_procs_signal();
    require(kill(receiver, SIGCONT) == 0);
}

static void play_part(rank_proc *self)
{
    pid_t pids[RANKS];
    ferry_comm *other;
    ferry_comm_options options = {sizeof options, .transport = FERRY_TRANSPORT_SHM};
    rank_procs_allgather(self, &(pid_t){getpid()}, pids, sizeof *pids);
    assert_ok(ferry_comm_create(self->devices.context, self->rank, RANKS, rank_procs_allgather,
                                self, &options, &other));
    test_buffer own = test_buffer_alloc(self->place, SIZE);
    pass_pattern(self, &own, SENDER, RECEIVER, FIRST_SEED);
    if (self->rank == SENDER)
        fail_and_go_on(self, other, &own, pids[RECEIVER]);
    else if (self->rank == RECEIVER)
        receive_slowly(self, &own);
    else
        continue_after_the_sender(other, &own, pids[RECEIVER]);
    ferry_comm_abort(other, "done");
    ferry_comm_abort(self->comm, "done");
    assert_ok(ferry_comm_destroy(other));
    test_buffer_release(&own);
}

/* Checks in service are off, since they would catch the wrong bytes too. */
static void run_over(ferry_transport transport)
{
    rank_procs_run((rank_procs_spec){play_part, RANKS, "cuda:0,cuda:1,host", transport,
                                     .verify = "off", .victims = 1U << SENDER});
}

TEST(its_exported_buffer_is_revoked)
{
    run_over(FERRY_TRANSPORT_IPC);
}

TEST(its_ring_is_not_reused)
{
    run_over(FERRY_TRANSPORT_SHM);
}

int run_failed_sender(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(its_exported_buffer_is_revoked),
                                       cmocka_unit_test(its_ring_is_not_reused)};
    return cmocka_run_group_tests_name("failed_sender", tests, NULL, NULL);
}
