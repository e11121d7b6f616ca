/* Enqueued calls between processes. Each run also shows that no shared memory outlives them. */
#include <signal.h>

#include "base/clock.h"
#include "collectives/batch.h"
#include "collectives/faults.h"

#define OWN_CARDS "cuda:0,cuda:1,cuda:2"
#define ONE_CARD "cuda:0"

static void run_every_kind(own_ranks *ranks)
{
    batch calls = {.ranks = ranks};
    for (call_mode mode = EAGER; mode <= CAPTURED; mode++) {
        batch_add_every_kind(&calls, mode == CHANGING_STREAMS ? 300007 : 5003 + mode);
        batch_add_every_reduction(&calls, 1001 + mode, 3);
        batch_run(&calls, mode);
    }
}

static void check_results(rank_proc *self)
{
    own_ranks ranks;
    own_ranks_adopt(&ranks, self, self->comm);
    run_every_kind(&ranks);
    ferry_collective_plan plan = own_ranks_plan(&ranks, KIB, FERRY_COMPRESS_AUTO);
    bool shares = strcmp(self->spec->devices, ONE_CARD) == 0;
    if (!plan.enqueues || (strcmp(plan.algorithm, "gated") == 0) != shares ||
        plan.peer_memory != (self->spec->transport == FERRY_TRANSPORT_IPC))
        fail_test("%s: %s", plan.algorithm, plan.reason);
    require(count_private_segments() > 0);
    own_ranks_close(&ranks);
}

TEST(processes_on_cards_of_their_own_are_right)
{
    rank_procs_run(
        (rank_procs_spec){check_results, 3, OWN_CARDS, .transport = FERRY_TRANSPORT_SHM});
    rank_procs_run(
        (rank_procs_spec){check_results, 2, OWN_CARDS, .transport = FERRY_TRANSPORT_IPC});
}

TEST(processes_that_share_a_card_are_gated_and_right)
{
    rank_procs_run((rank_procs_spec){check_results, 2, .devices = ONE_CARD});
    rank_procs_run((rank_procs_spec){check_results, 5, .devices = ONE_CARD});
}

static void check_ranks_without_devices(rank_proc *self)
{
    assert_ok(ferry_comm_create(self->devices.context, self->rank, self->size, rank_procs_allgather,
                                self, NULL, &self->comm));
    check_results(self);
}

TEST(ranks_whose_options_name_no_device_are_right)
{
    rank_procs_run((rank_procs_spec){check_ranks_without_devices, 3, OWN_CARDS, .bare = true});
}

static void check_a_part(rank_proc *self)
{
    ferry_comm *part = NULL;
    own_ranks ranks;
    assert_ok(ferry_comm_split(self->comm, self->rank % 2, -self->rank, NULL, &part));
    own_ranks_adopt(&ranks, self, part);
    run_every_kind(&ranks);
    own_ranks_close(&ranks);
    assert_ok(ferry_comm_destroy(part));
}

TEST(the_parts_of_a_split_enqueue_side_by_side)
{
    rank_procs_run((rank_procs_spec){check_a_part, 4, OWN_CARDS, .transport = FERRY_TRANSPORT_SHM});
}

enum { SEED_UNIT = 16 }; /* a spec's variant is the seed times this, plus the fault */

static void meet_fault(rank_proc *self)
{
    own_ranks ranks;
    own_ranks_adopt(&ranks, self, self->comm);
    rank_procs_barrier(self);
    run_into_fault(&ranks, (fault_kind)(self->spec->variant % SEED_UNIT),
                   (uint64_t)self->spec->variant / SEED_UNIT);
    self->comm = ranks.each->comm;
    own_ranks_close(&ranks);
}

/* The seeds take turns at host memory, gates and peer memory. */
static void run_seeds(fault_kind kind, uint64_t count)
{
    for (uint64_t turn = 0; turn < count; turn++) {
        uint64_t seed = first_seed() % 100000 + turn * 4 + kind;
        int size = turn % 3 == 2 ? 2 : 3;
        rank_procs_run((rank_procs_spec){
            meet_fault, size, turn % 3 == 1 ? ONE_CARD : OWN_CARDS,
            turn % 3 == 2 ? FERRY_TRANSPORT_IPC : FERRY_TRANSPORT_SHM, fault_timeout_ms(kind),
            .victims = kind >= FAULT_STOP ? 1U << fault_victim(seed, size) : 0,
            .variant = (int)(seed * SEED_UNIT + kind)});
    }
}

TEST(a_killed_rank_is_named)
{
    run_seeds(FAULT_KILL, 6);
}

TEST(a_stopped_rank_is_named)
{
    run_seeds(FAULT_STOP, 2);
}

TEST(a_rank_whose_device_fails_is_named)
{
    run_seeds(FAULT_DEVICE, 2);
}

TEST(a_rank_that_leaves_or_enqueues_another_call_is_named)
{
    run_seeds(FAULT_DESTROY, 3);
    run_seeds(FAULT_OTHER_CALL, 3);
}

static void die_before_the_first_call(rank_proc *self)
{
    own_ranks ranks;
    own_ranks_adopt(&ranks, self, self->comm);
    rank_procs_barrier(self);
    if (self->rank == self->spec->variant)
        raise(SIGKILL);
    ferry_message_options options = call_options(ranks.each, EAGER, 0);
    ferry_barrier(self->comm, &options, NULL);
    own_ranks_finish(&ranks);
    assert_refused(ferry_comm_status(self->comm), FERRY_RANK_FAILED,
                   self->spec->variant ? "failed: rank 1 " : "failed: rank 0 ");
    own_ranks_close(&ranks);
}

TEST(a_rank_that_dies_before_the_window_is_set_up_is_named)
{
    for (int victim = 0; victim < 2; victim++)
        rank_procs_run((rank_procs_spec){die_before_the_first_call, 3, OWN_CARDS,
                                         FERRY_TRANSPORT_SHM, .victims = 1U << victim,
                                         .variant = victim});
}

/* Rank 0 waits for rank 1, which waits for rank 2, which lives but makes no call. */
static void die_while_waiting(rank_proc *self)
{
    own_ranks ranks;
    own_ranks_adopt(&ranks, self, self->comm);
    own_ranks_plan(&ranks, 0, FERRY_COMPRESS_AUTO);
    test_buffer own = test_buffer_alloc(self->place, KIB);
    ferry_message_options options = call_options(ranks.each, EAGER, 0);
    rank_procs_barrier(self);
    if (self->rank < 2)
        assert_ok(ferry_receive(self->comm, own.buffer, 0, KIB, self->rank + 1, 0, &options, NULL));
    if (self->rank == 1)
        signal_self_soon(SIGKILL);
    own_ranks_finish(&ranks);
    while (ferry_comm_status(self->comm) == FERRY_OK)
        clock_sleep(NS_PER_MS);
    assert_refused(ferry_comm_status(self->comm), FERRY_RANK_FAILED, "failed: rank 1 ");
    test_buffer_release(&own);
    own_ranks_close(&ranks);
}

TEST(a_rank_that_dies_while_it_waits_for_another_is_named)
{
    rank_procs_run((rank_procs_spec){die_while_waiting, 3, OWN_CARDS, FERRY_TRANSPORT_SHM,
                                     .victims = 1U << 1});
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_on_cards_of_their_own_are_right),
        cmocka_unit_test(processes_that_share_a_card_are_gated_and_right),
        cmocka_unit_test(ranks_whose_options_name_no_device_are_right),
        cmocka_unit_test(the_parts_of_a_split_enqueue_side_by_side),
        cmocka_unit_test(a_killed_rank_is_named),
        cmocka_unit_test(a_rank_that_dies_while_it_waits_for_another_is_named),
        cmocka_unit_test(a_stopped_rank_is_named),
        cmocka_unit_test(a_rank_whose_device_fails_is_named),
        cmocka_unit_test(a_rank_that_leaves_or_enqueues_another_call_is_named),
        cmocka_unit_test(a_rank_that_dies_before_the_window_is_set_up_is_named),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests_name("enqueued calls between processes", tests, NULL, NULL);
}
