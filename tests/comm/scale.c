/* What a rank sends, connects to and pins as the ranks grow in number. */
#include "base/clock.h"
#include "comm/suite.h"
#include "fake_cuda/control.h"

static int count_connections(rank_proc *self)
{
    int count = 0;
    for (int rank = 0; rank < self->size; rank++)
        count += rank != self->rank && peer_of(self->comm, rank).connected;
    return count;
}

static void send_the_least(rank_proc *self)
{
    enum { COUNT = 524309 };
    assert_ok(checked_all_reduce(self, COUNT, 0));
    double sent = 0;
    double least = 2.0 * (self->size - 1) / self->size * COUNT * sizeof(int32_t);
    for (int rank = 0; rank < self->size; rank++)
        sent += (double)peer_of(self->comm, rank).wire_bytes_sent;
    if (sent < 0.98 * least || sent > 1.02 * least)
        fail_test("rank %d sent %.0f bytes, against %.0f", self->rank, sent, least);
}

TEST(an_all_reduce_sends_no_more_than_a_ring_must)
{
    rank_procs_run((rank_procs_spec){.body = send_the_least, .size = 2});
    rank_procs_run((rank_procs_spec){send_the_least, 3, .transport = FERRY_TRANSPORT_NET});
    rank_procs_run((rank_procs_spec){send_the_least, 8, .devices = "cuda:0,host"});
}

static void connect_on_first_use(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 64);
    assert_int_equal(count_connections(self), 0);
    rank_procs_barrier(self);
    pass_pattern(self, &own, 0, 1, 1);
    rank_procs_barrier(self);
    assert_int_equal(count_connections(self), self->rank < 2);
    rank_procs_barrier(self);
    test_buffer_release(&own);
}

TEST(ucx_connects_on_first_use)
{
    rank_procs_run(
        (rank_procs_spec){connect_on_first_use, 4, "host", .transport = FERRY_TRANSPORT_NET});
}

static void crowd(rank_proc *self)
{
    enum { PART = 40000 };
    connect_on_first_use(self);
    assert_ok(ferry_barrier(self->comm, NULL, NULL));
    require(count_connections(self) <= 2 * 5); /* each way at each doubling distance */
    rank_procs_barrier(self);
    send_the_least(self);

    size_t size = (size_t)self->size * PART;
    test_buffer out = test_buffer_alloc(self->place, size);
    test_buffer in = test_buffer_alloc(self->place, size);
    test_buffer_fill(&out, self->rank);
    assert_ok(ferry_all_to_all(self->comm, in.buffer, 0, out.buffer, 0, PART, FERRY_TYPE_BYTES,
                               NULL, NULL));
    for (int rank = 0; rank < self->size; rank++) {
        unsigned char found[PART];
        unsigned char *theirs = pattern_create((size_t)(self->rank + 1) * PART, rank);
        test_buffer_read(&in, (size_t)rank * PART, found, PART);
        require(memcmp(found, theirs + (size_t)self->rank * PART, PART) == 0);
        free(theirs);
    }
    uint64_t peak = usage_of(self->devices.context).peak_pinned_bytes;
    require(peak > 0 && peak <= self->spec->staging_limit);
    test_buffer_release(&in);
    test_buffer_release(&out);
}

TEST(thirty_two_ranks_stay_under_the_cap)
{
    rank_procs_run((rank_procs_spec){crowd, 32, .transport = FERRY_TRANSPORT_SHM,
                                     .timeout_ms = 100000, .staging_limit = MIB});
}

static uint64_t pinned_beyond_pool(rank_proc *self)
{
    fake_cuda_counters now;
    fake_cuda_read_counters(&now);
    return now.pinned_bytes - usage_of(self->devices.context).pinned_bytes;
}

/*
 * A shared ring counts against its sender's staging limit, so the receiver must unmap it when the
 * sender evicts it.
 */
static void evict_a_shared_ring(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 2 * MIB);
    uint64_t before = pinned_beyond_pool(self);
    pass_pattern(self, &own, 0, 1, 1);
    require(self->rank == 0 || pinned_beyond_pool(self) > before);
    rank_procs_barrier(self);
    ferry_copy_options staged = {sizeof staged, .route = FERRY_ROUTE_STAGED};
    if (self->rank == 0)
        assert_ok(ferry_copy(own.buffer, 0, own.buffer, MIB, MIB, &staged));
    for (int64_t deadline = clock_deadline(10000);
         self->rank == 1 && pinned_beyond_pool(self) > before; clock_sleep(NS_PER_MS))
        require(clock_ns() < deadline);
    pass_pattern(self, &own, 0, 1, 2);
    test_buffer_release(&own);
}

TEST(a_receiver_lets_go_of_a_ring_that_its_sender_has_freed)
{
    rank_procs_run((rank_procs_spec){evict_a_shared_ring, .transport = FERRY_TRANSPORT_SHM,
                                     .staging_limit = MIN_STAGING});
}

int run_scale(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_all_reduce_sends_no_more_than_a_ring_must),
        cmocka_unit_test(ucx_connects_on_first_use),
        cmocka_unit_test(thirty_two_ranks_stay_under_the_cap),
        cmocka_unit_test(a_receiver_lets_go_of_a_ring_that_its_sender_has_freed),
    };
    return cmocka_run_group_tests_name("scale", tests, NULL, NULL);
}
