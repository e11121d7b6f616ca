/* ferry_comm_split, and the host-driven path between processes. */
#include "collectives/batch.h"

static void run_every_kind(const rank_proc *self, ferry_comm *comm, size_t bytes)
{
    own_ranks ranks;
    own_ranks_adopt(&ranks, self, comm);
    batch calls = {.ranks = &ranks};
    batch_add_every_kind(&calls, bytes);
    batch_run(&calls, HOST_DRIVEN);
    own_ranks_close(&ranks);
}

static void run_small_and_large(rank_proc *self)
{
    run_every_kind(self, self->comm, 1001);
    run_every_kind(self, self->comm, 400009);
}

TEST(every_call_is_right_between_processes)
{
    rank_procs_run((rank_procs_spec){run_small_and_large, 3, .devices = "cuda:0,host,cuda:1"});
}

/* Ranks 0, 2 and 4 form one part, in reverse. Ranks 1 and 3 tie on their keys, and 5 stays out. */
static void split_in_two(rank_proc *self)
{
    bool even = self->rank % 2 == 0;
    ferry_comm *part = self->comm;
    assert_ok(ferry_comm_split(self->comm, self->rank == 5 ? -1 : even * 1000,
                               even ? -self->rank : 7, NULL, &part));
    if (self->rank == 5) {
        assert_null(part);
    } else {
        assert_int_equal(ferry_comm_size(part), even ? 3 : 2);
        assert_int_equal(ferry_comm_rank(part), even ? 2 - self->rank / 2 : self->rank / 2);
        run_every_kind(self, part, 1001);
    }
    run_every_kind(self, self->comm, 100);
    assert_ok(ferry_comm_destroy(part));
    assert_ok(checked_all_reduce(self, 10, 1));
}

TEST(a_split_numbers_each_color_by_key_and_then_by_rank)
{
    rank_procs_run((rank_procs_spec){split_in_two, 6, .devices = "host"});
}

static void split_twice(rank_proc *self)
{
    ferry_comm *half = NULL;
    ferry_comm *alone = NULL;
    assert_ok(ferry_comm_split(self->comm, self->rank / 2, 0, NULL, &half));
    assert_ok(ferry_comm_split(half, self->rank, 0, NULL, &alone));
    assert_ok(ferry_barrier(self->comm, NULL, NULL));
    assert_ok(ferry_comm_destroy(self->comm));
    self->comm = NULL;
    assert_int_equal(ferry_comm_size(alone), 1);
    run_every_kind(self, alone, 100);
    run_every_kind(self, half, 100);
    assert_ok(ferry_comm_destroy(alone));
    assert_ok(ferry_comm_destroy(half));
}

TEST(a_part_can_be_split_again_and_outlives_its_parent)
{
    rank_procs_run((rank_procs_spec){split_twice, 4, .devices = "host"});
}

static void split_against_a_barrier(rank_proc *self)
{
    ferry_comm *part = NULL;
    assert_refused(self->rank == 1 ? ferry_barrier(self->comm, NULL, NULL)
                                   : ferry_comm_split(self->comm, 0, 0, NULL, &part),
                   FERRY_RANK_FAILED, "barrier");
    assert_null(part);
}

TEST(a_split_that_one_rank_leaves_out_fails_on_all)
{
    rank_procs_run((rank_procs_spec){split_against_a_barrier, 3, .devices = "host"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_is_right_between_processes),
        cmocka_unit_test(a_split_numbers_each_color_by_key_and_then_by_rank),
        cmocka_unit_test(a_part_can_be_split_again_and_outlives_its_parent),
        cmocka_unit_test(a_split_that_one_rank_leaves_out_fails_on_all),
    };
    return cmocka_run_group_tests_name("split", tests, NULL, NULL);
}
