/* Sends and receives, over each transport. */
#include "comm/suite.h"
#include "support/test_stream.h"
#include "support/weights.h"

#define LARGE (3 * MIB + 5)

/*
 * Runs all of a test body in one set of processes, since starting them takes most of a test's time.
 */
static void on_each_transport(void (*body)(rank_proc *), size_t staging_limit)
{
    static const rank_procs_spec ways[] = {
        {.transport = FERRY_TRANSPORT_IPC, .devices = "cuda:0,cuda:1"},
        {.transport = FERRY_TRANSPORT_SHM, .devices = "cuda:0,opencl:0"},
        {.transport = FERRY_TRANSPORT_NET, .devices = "opencl:0,cuda:0"},
        {.transport = FERRY_TRANSPORT_NET, .devices = "host,cuda:0"},
    };
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        rank_procs_spec spec = ways[i];
        spec.body = body;
        spec.staging_limit = staging_limit;
        rank_procs_run(spec);
    }
}

static void pass_sizes(rank_proc *self)
{
    static const size_t sizes[] = {0, 1, 4097, 256 * KIB, LARGE};
    size_t total = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        test_buffer own = test_buffer_alloc(self->place, sizes[i]);
        pass_pattern(self, &own, 0, 1, 2 * i);
        pass_pattern(self, &own, 1, 0, 2 * i + 1);
        test_buffer_release(&own);
        total += sizes[i];
    }
    ferry_peer_info info = peer_of(self->comm, !self->rank);
    assert_int_equal(info.transport, self->spec->transport);
    assert_int_equal(info.over_tcp, self->spec->transport == FERRY_TRANSPORT_NET);
    require(info.bytes_sent == total && info.bytes_received == total && *info.reason);
}

/* Piece i has the tag i % 2, and all the odd ones are asked for first. */
static void match_tags(rank_proc *self)
{
    enum { PIECES = 80, PIECE = 333 }; /* more than a mailbox holds */
    test_buffer own = test_buffer_alloc(self->place, (size_t)PIECES * PIECE);
    ferry_request *requests[PIECES];
    test_buffer_fill(&own, 10 + self->rank);
    for (int i = 0; i < PIECES && self->rank == 0; i++)
        assert_ok(ferry_send(self->comm, own.buffer, (size_t)i * PIECE, PIECE, 1, i % 2, NULL,
                             &requests[i]));
    for (int i = 0; i < PIECES && self->rank == 0; i++) {
        assert_ok(ferry_request_wait(requests[i], FERRY_WAIT_FOREVER));
        ferry_request_release(requests[i]);
    }
    for (int tag = 1; tag >= 0 && self->rank == 1; tag--)
        for (int i = tag; i < PIECES; i += 2)
            assert_ok(ferry_receive(self->comm, own.buffer, (size_t)i * PIECE, PIECE, 0, tag, NULL,
                                    NULL));
    require(test_buffer_holds(&own, 10));
    test_buffer_release(&own);
}

static void exchange_in_group(rank_proc *self, int peer)
{
    test_buffer out = test_buffer_alloc(self->place, LARGE);
    test_buffer in = test_buffer_alloc(self->place, LARGE);
    test_buffer_fill(&out, 20 + self->rank);
    assert_ok(ferry_group_start());
    assert_ok(ferry_send(self->comm, out.buffer, 0, LARGE, peer, 7, NULL, NULL));
    assert_ok(ferry_receive(self->comm, in.buffer, 0, LARGE, peer, 7, NULL, NULL));
    assert_ok(ferry_group_end());
    require(test_buffer_holds(&in, 20 + peer));
    test_buffer_release(&in);
    test_buffer_release(&out);
}

/* The two sides cut the same bytes into different rows. */
static void pass_region(rank_proc *self)
{
    enum { SIZE = 1 << 20, BYTES = 60 * 9000 };
    ferry_region sent = {sizeof sent, 60, 9000, 1, .src = {.offset = 3, .row_pitch = 100}};
    ferry_region taken = {sizeof taken, 90, 6000, 1, .dst = {.offset = 7, .row_pitch = 128}};
    test_buffer own = test_buffer_alloc(self->place, SIZE);
    test_buffer_fill(&own, 30 + self->rank);
    if (self->rank == 0) {
        assert_ok(ferry_send_region(self->comm, own.buffer, &sent, 1, 0, NULL, NULL));
        test_buffer_release(&own);
        return;
    }
    assert_ok(ferry_receive_region(self->comm, own.buffer, &taken, 0, 0, NULL, NULL));
    unsigned char *source = pattern_create(SIZE, 30);
    unsigned char *expected = pattern_create(SIZE, 31);
    for (size_t i = 0; i < BYTES; i++)
        expected[7 + i / 90 * 128 + i % 90] = source[3 + i / 60 * 100 + i % 60];
    test_buffer_read(&own, 0, source, SIZE);
    require(memcmp(source, expected, SIZE) == 0);
    require(peer_of(self->comm, 0).transport != FERRY_TRANSPORT_IPC);
    free(expected);
    free(source);
    test_buffer_release(&own);
}

/* Held streams still have to write the source, and to read the destination's old bytes. */
static void follow_streams(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 64 * KIB);
    test_buffer other = test_buffer_alloc(self->place, 64 * KIB);
    bool sends = self->rank == 0, has_stream = self->place->api != FERRY_API_HOST;
    ferry_message_options options = {.size = sizeof options};
    test_stream held;
    test_buffer_fill(&own, sends && !has_stream ? 40 : 41);
    test_buffer_fill(&other, sends ? 40 : 42);
    if (has_stream) {
        test_stream_open(&held, self->place, TEST_STREAM_CREATED);
        test_stream_hold(&held, sends ? 30 : 90);
        test_stream_copy(&held, sends ? &own : &other, sends ? &other : &own);
        options.stream = held.stream;
    }
    assert_ok((sends ? ferry_send : ferry_receive)(self->comm, own.buffer, 0, own.size, !self->rank,
                                                   0, &options, NULL));
    if (has_stream)
        test_stream_close(&held);
    require(test_buffer_holds(&own, 40) && (sends || test_buffer_holds(&other, 41)));
    test_buffer_release(&other);
    test_buffer_release(&own);
}

static void refuse_mismatches(rank_proc *self)
{
    static const struct {
        size_t sizes[2];
        ferry_type types[2];
        const char *word;
    } cases[] = {
        {.sizes = {8192, 4096}, .word = "8192 bytes"},
        {.sizes = {4096, 8192}, .word = "4096 bytes"},
        {{4096, 4096}, {FERRY_TYPE_FP32, FERRY_TYPE_INT32}, "different types"},
    };
    test_buffer own = test_buffer_alloc(self->place, 8192);
    test_buffer_fill(&own, 50 + self->rank);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ferry_message_options options = {sizeof options, .type = cases[i].types[self->rank]};
        assert_refused((self->rank == 0 ? ferry_send : ferry_receive)(
                           self->comm, own.buffer, 0, cases[i].sizes[self->rank], !self->rank, 0,
                           &options, NULL),
                       FERRY_INVALID, cases[i].word);
        require(test_buffer_holds(&own, 50 + self->rank));
    }
    pass_pattern(self, &own, 0, 1, 52);
    test_buffer_release(&own);
}

static void exchange_everything(rank_proc *self)
{
    pass_sizes(self);
    match_tags(self);
    exchange_in_group(self, !self->rank);
    exchange_in_group(self, self->rank);
    pass_region(self);
    follow_streams(self);
    refuse_mismatches(self);
}

TEST(messages_keep_their_contract_on_each_transport)
{
    on_each_transport(exchange_everything, 0);
}

static void exchange_under_least_limit(rank_proc *self)
{
    exchange_in_group(self, !self->rank);
    exchange_in_group(self, self->rank);
    pass_region(self);
    assert_ok(checked_all_reduce(self, 300001, 0));
    require(usage_of(self->devices.context).peak_pinned_bytes <= MIN_STAGING);
}

TEST(the_least_staging_limit_is_enough)
{
    on_each_transport(exchange_under_least_limit, MIN_STAGING);
}

static void pass_weights(rank_proc *self)
{
    enum { SIZE = 3 << 20 };
    ferry_message_options options = {sizeof options, .type = FERRY_TYPE_BF16,
                                     .compression = FERRY_COMPRESS_ON};
    unsigned char *weights = pattern_create(SIZE, 1);
    unsigned char *found = pattern_create(SIZE, 2);
    make_weight_like(weights, SIZE - MIB / 2, options.type); /* the rest does not shrink */
    test_buffer own = test_buffer_alloc(self->place, SIZE);
    test_buffer_write(&own, 0, self->rank == 0 ? weights : found, SIZE);
    assert_ok((self->rank == 0 ? ferry_send : ferry_receive)(self->comm, own.buffer, 0, SIZE,
                                                             !self->rank, 0, &options, NULL));
    test_buffer_read(&own, 0, found, SIZE);
    require(memcmp(found, weights, SIZE) == 0);
    ferry_peer_info info = peer_of(self->comm, !self->rank);
    require(self->rank == 1 || (info.bytes_sent == SIZE && info.wire_bytes_sent < SIZE / 10 * 9));
    test_buffer_release(&own);
    free(found);
    free(weights);
}

TEST(compression_saves_bytes_on_the_wire)
{
    rank_procs_run((rank_procs_spec){pass_weights, .transport = FERRY_TRANSPORT_SHM});
    rank_procs_run((rank_procs_spec){pass_weights, .transport = FERRY_TRANSPORT_NET});
}

static void drive_local_ranks(rank_proc *self)
{
    enum { RANKS = 5, COUNT = 70001 };
    fixture all;
    fixture_open(&all, NULL, NULL);
    ferry_device *devices[RANKS];
    ferry_comm *comms[RANKS];
    test_buffer blocks[RANKS];
    static int64_t values[COUNT];
    for (size_t r = 0; r < RANKS; r++) {
        devices[r] = all.locations[r % all.count].device;
        blocks[r] = test_buffer_alloc(&all.locations[r % all.count], sizeof values);
        for (size_t i = 0; i < COUNT; i++)
            values[i] = (int64_t)(i << 8 * r);
        test_buffer_write(&blocks[r], 0, values, sizeof values);
    }
    ferry_comm_options options = {sizeof options, .timeout_ms = self->spec->timeout_ms};
    assert_ok(ferry_comm_create_local(all.context, devices, RANKS, &options, comms));
    assert_ok(ferry_group_start());
    for (size_t r = 0; r < RANKS; r++)
        assert_ok(ferry_all_reduce(comms[r], blocks[r].buffer, 0, blocks[r].buffer, 0, COUNT,
                                   FERRY_TYPE_INT64, FERRY_SUM, NULL, NULL));
    assert_ok(ferry_group_end());
    for (size_t r = 0; r < RANKS; r++) {
        test_buffer_read(&blocks[r], 0, values, sizeof values);
        for (size_t i = 0; i < COUNT; i++)
            require(values[i] == (int64_t)i * 0x0101010101);
    }

    ferry_request *sending;
    test_buffer_fill(&blocks[1], 1);
    assert_ok(ferry_send(comms[1], blocks[1].buffer, 0, sizeof values, 3, 0, NULL, &sending));
    assert_refused(ferry_request_wait(sending, 10), FERRY_TIMEOUT, "not ended");
    assert_ok(ferry_receive(comms[3], blocks[3].buffer, 0, sizeof values, 1, 0, NULL, NULL));
    assert_ok(ferry_request_wait(sending, FERRY_WAIT_FOREVER));
    ferry_request_release(sending);
    require(test_buffer_holds(&blocks[3], 1));
    assert_int_equal(peer_of(comms[3], 1).transport, FERRY_TRANSPORT_LOCAL);
    for (size_t r = 0; r < RANKS; r++) {
        assert_ok(ferry_comm_destroy(comms[r]));
        test_buffer_release(&blocks[r]);
    }
    fixture_close(&all);
}

TEST(one_thread_drives_the_ranks_of_mixed_devices)
{
    rank_procs_run((rank_procs_spec){drive_local_ranks, 1, "host", .bare = true});
}

int run_messages(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_keep_their_contract_on_each_transport),
        cmocka_unit_test(the_least_staging_limit_is_enough),
        cmocka_unit_test(compression_saves_bytes_on_the_wire),
        cmocka_unit_test(one_thread_drives_the_ranks_of_mixed_devices),
    };
    return cmocka_run_group_tests_name("messages", tests, NULL, NULL);
}
