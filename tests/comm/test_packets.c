/*
 * What a rank does with bad packets. Both ranks are the test's own, in this process. Rank 1 is kept
 * from running, and the test reads its mailbox and writes to rank 0's in its name.
 */
#include "comm/call.h"
#include "comm/internal.h"
#include "support/test.h"

enum { SIZE = 2 * MAX_EAGER, GUARD = 256, RING_SIZE = 65536, MESSAGE_ID = 5 };

static ferry_context *context;
static ferry_device *host;
static ferry_comm *ranks[2];
static communicator *victim, *puppet;
static segment shared_ring;
static unsigned char bytes[GUARD + SIZE + GUARD], blank[sizeof bytes];
static ferry_buffer *own;
static ferry_request *request;

static void begin(void)
{
    ferry_device *devices[] = {host, host};
    assert_ok(ferry_comm_create_local(context, devices, 2, NULL, ranks));
    victim = ranks[0];
    puppet = ranks[1];
    puppet->waiters++;                 /* the progress thread leaves it to its waiter */
    pthread_mutex_lock(&puppet->lock); /* once that has finished its pass */
    pthread_mutex_unlock(&puppet->lock);
    pthread_mutex_lock(&victim->lock);
    victim->peers[1].same_context = false;
    pthread_mutex_unlock(&victim->lock);
    memset(bytes, 0, sizeof bytes);
}

static void end(void)
{
    ferry_request_release(request);
    assert_ok(ferry_comm_abort(ranks[1], NULL));
    puppet->waiters--;
    assert_ok(ferry_comm_destroy(ranks[0]));
    assert_ok(ferry_comm_destroy(ranks[1]));
}

static packet signed_packet(packet body)
{
    memcpy(body.secret, victim->secret, SECRET_SIZE);
    body.version = WIRE_VERSION;
    body.from = 1;
    return body;
}

static void put(packet body)
{
    require(mailbox_put(&victim->box, 1, &body, NULL));
}

static packet await_packet(packet_kind kind)
{
    packet received = {0};
    for (int64_t deadline = clock_deadline(20000); received.kind != kind;
         require(clock_ns() < deadline))
        if (!mailbox_take(&puppet->box, 0, &received))
            ferry_request_wait(request, 1);
    return received;
}

static void start_receive(void)
{
    assert_ok(ferry_receive(ranks[0], own, GUARD, SIZE, 1, 0, NULL, &request));
    put(signed_packet((packet){.kind = PACKET_RTS, .id = MESSAGE_ID, .rts.size = SIZE}));
    await_packet(PACKET_CTS);
}

static packet start_packet(uint64_t chunk_size, uint64_t slot_count, uint64_t ring_size)
{
    return signed_packet((packet){.kind = PACKET_START,
                                  .id = MESSAGE_ID,
                                  .start = {chunk_size, slot_count, 1, ring_size, shared_ring.id}});
}

static packet chunk_packet(uint64_t count, uint64_t wire_size)
{
    return signed_packet(
        (packet){.kind = PACKET_CHUNK, .id = MESSAGE_ID, .chunks = {count, wire_size}});
}

static void expect_failure(const char *word)
{
    assert_int_equal(ferry_request_wait(request, 20000), FERRY_RANK_FAILED);
    if (!strstr(ferry_last_error(), "failed: rank 1 ") || !strstr(ferry_last_error(), word))
        fail_test("the sentence is \"%s\"", ferry_last_error());
    assert_memory_equal(bytes, blank, sizeof bytes);
    end();
}

TEST(strangers_are_ignored)
{
    begin();
    start_receive();
    packet forged[5];
    for (size_t i = 0; i < COUNT_OF(forged); i++)
        forged[i] = signed_packet((packet){.kind = PACKET_ABORT});
    forged[0].secret[0] ^= 1;
    forged[1].secret[SECRET_SIZE - 1] ^= 1;
    forged[2].version++;
    forged[3].from = UINT32_MAX;
    forged[4].from = 0; /* in rank 1's queue */
    for (size_t i = 0; i < COUNT_OF(forged); i++)
        put(forged[i]);
    put(start_packet(SIZE, 1, RING_SIZE));
    put(chunk_packet(1, SIZE));
    assert_ok(ferry_request_wait(request, 20000));
    assert_memory_equal(bytes + GUARD, shared_ring.data, SIZE);
    end();
}

TEST(an_abort_is_believed_but_its_rank_and_text_are_checked)
{
    begin();
    start_receive();
    packet news = {.kind = PACKET_ABORT, .blame.rank = 1 << 20};
    memset(news.blame.text, '\033', sizeof news.blame.text);
    put(signed_packet(news));
    expect_failure("rank 1 ???");
}

TEST(a_ring_out_of_range_is_refused)
{
    int id = shared_ring.id;
    const chunking cuts[] = {
        {0, 1, 1, RING_SIZE, id},
        {SIZE + 256, 1, 1, RING_SIZE, id},
        {UINT64_MAX, 1, 1, RING_SIZE, id},
        {1001, 1, 1, RING_SIZE, id},
        {256, 0, 1, RING_SIZE, id},
        {256, MAX_SLOTS + 1, 1, RING_SIZE, id},
        {256, UINT64_C(1) << 56, 1, RING_SIZE, id},
        {4096, 2, 1, 4096, id},
        {SIZE, 1, 1, 16 * MIB, id},
        {SIZE, 1, 1, UINT64_MAX, id},
        {SIZE, 1, 1, RING_SIZE, -1},
    };
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        begin();
        start_receive();
        put(signed_packet((packet){.kind = PACKET_START, .id = MESSAGE_ID, .start = cuts[i]}));
        expect_failure("rank 1 failed");
    }
}

TEST(a_chunk_out_of_range_or_turn_is_refused)
{
    static const uint64_t chunks[][2] = {{1, SIZE + 1}, {1, SIZE - 1},
                                         {1, 0},        {1, SIZE + (UINT64_C(1) << 32)},
                                         {0, SIZE},     {2, SIZE}};
    for (size_t i = 0; i < COUNT_OF(chunks); i++) {
        begin();
        start_receive();
        put(start_packet(SIZE, 1, RING_SIZE));
        put(chunk_packet(chunks[i][0], chunks[i][1]));
        expect_failure("sent a ");
    }
    static const uint16_t kinds[] = {0, PACKET_CHUNK, PACKET_CREDIT, PACKET_CTS,
                                     PACKET_BYE_ACK + 1};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        begin();
        start_receive();
        put(signed_packet((packet){.kind = kinds[i], .id = MESSAGE_ID, .chunks = {1, SIZE}}));
        expect_failure("sent a packet");
    }
}

static uint64_t start_send(cts_header cts)
{
    assert_ok(ferry_send(ranks[0], own, GUARD, SIZE, 1, 0, NULL, &request));
    uint64_t id = await_packet(PACKET_RTS).id;
    put(signed_packet((packet){.kind = PACKET_CTS, .id = id, .cts = cts}));
    return id;
}

TEST(terms_and_credits_out_of_range_are_refused)
{
    static const cts_header impossible[] = {
        {.max_chunk = MIB, .transport = 99},
        {.max_chunk = MIB, .transport = FERRY_TRANSPORT_NET},
        {.max_chunk = MIB, .transport = FERRY_TRANSPORT_IPC},
        {.max_chunk = MIB, .transport = FERRY_TRANSPORT_LOCAL},
        {.max_chunk = MIB, .transport = FERRY_TRANSPORT_SHM, .flags = CTS_COMPRESSED},
        {.max_chunk = 0, .transport = FERRY_TRANSPORT_SHM},
    };
    for (size_t i = 0; i < COUNT_OF(impossible); i++) {
        begin();
        start_send(impossible[i]);
        expect_failure("out of range");
    }
    begin();
    uint64_t id = start_send((cts_header){.max_chunk = MIB, .transport = FERRY_TRANSPORT_SHM});
    await_packet(PACKET_CHUNK);
    put(signed_packet((packet){.kind = PACKET_CREDIT, .id = id, .chunks.count = 2}));
    expect_failure("out of range");
}

/* A receive keeps within its range whatever follows its acceptance. */
TEST(damaged_packets_write_nothing_outside_the_receive)
{
    for (size_t round = 0; round < 3 * offsetof(chunking, ring_id); round++) {
        begin();
        start_receive();
        packet steps[] = {start_packet(SIZE / 2, 2, RING_SIZE), chunk_packet(1, SIZE / 2),
                          chunk_packet(2, SIZE / 2)};
        /* The damage ends before the ring's id, which stays that of the test's own segment. */
        ((unsigned char *)&steps[round % 3].start)[round / 3] ^= 1U << round % 7;
        for (size_t i = 0; i < COUNT_OF(steps); i++)
            put(steps[i]);
        ferry_request_wait(request, 5);
        end();
        assert_memory_equal(bytes, blank, GUARD);
        assert_memory_equal(bytes + GUARD + SIZE, blank, GUARD);
    }
}

static int set_up(void **state __attribute__((unused)))
{
    assert_ok(ferry_open(NULL, &context));
    assert_ok(ferry_device_find(context, "host", &host));
    assert_ok(ferry_buffer_wrap_host(context, bytes, sizeof bytes, NULL, &own));
    require(segment_create(RING_SIZE + RING_CONTROL_SIZE, &shared_ring) == FERRY_OK);
    memset(shared_ring.data, 0xA5, RING_SIZE);
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    segment_detach(&shared_ring);
    ferry_buffer_release(own);
    assert_ok(ferry_close(context));
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strangers_are_ignored),
        cmocka_unit_test(an_abort_is_believed_but_its_rank_and_text_are_checked),
        cmocka_unit_test(a_ring_out_of_range_is_refused),
        cmocka_unit_test(a_chunk_out_of_range_or_turn_is_refused),
        cmocka_unit_test(terms_and_credits_out_of_range_are_refused),
        cmocka_unit_test(damaged_packets_write_nothing_outside_the_receive),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down) != 0;
}
