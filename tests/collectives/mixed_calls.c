/*
 * mixed_calls [CALLS [RANKS [DEVICES [TIMEOUT]]]]: enqueued calls of random kinds, types and sizes
 * among ranks of one process, beside work that keeps the first card busy. It runs on the stand-in
 * and on real cards. FERRY_TEST_SEED chooses the calls. FERRY_TEST_IDLE_CARD leaves the other work
 * out.
 *
 * A pass makes a batch's calls in a new order with no wait between them, and then compares every
 * byte of every rank. Making a batch costs more than running it, so each serves many passes.
 */
#include <stdio.h>

#include "base/clock.h"
#include "collectives/batch.h"
#include "collectives/busy_card.h"

enum { CALLS_A_PASS = 1000, PASSES_A_BATCH = 50, MIN_PASSES = 3, MAX_TIMEOUT_SECONDS = 3600 };

/* Of one rank's buffer: as it is before a pass, and as it was found after it. */
typedef struct snapshots {
    location pinned;
    test_buffer before, found;
} snapshots;

/* Mostly a decode step's sizes, and now and then one that fills the window. */
static size_t random_size(uint64_t *state)
{
    size_t dice = random_below(state, 1000);
    size_t bits = dice < 3    ? 19 + random_below(state, 4)
                  : dice < 70 ? 15 + random_below(state, 4)
                              : random_below(state, 15);
    return random_below(state, ((size_t)1 << bits) + 1);
}

static void run_pass(batch *calls, snapshots *each, size_t count, uint64_t *state)
{
    own_ranks *ranks = calls->ranks;
    size_t order[CALLS_A_PASS] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t other = random_below(state, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    for (int own = 0; own < ranks->count; own++)
        test_stream_copy(ranks->each[own].streams, &calls->shares[own].buffer, &each[own].before);
    own_ranks_finish(ranks);
    call_mode mode = random_below(state, 8) == 0 ? CHANGING_STREAMS : EAGER;
    for (size_t i = 0; i < count; i++)
        assert_ok(batch_call(calls, order[i], mode));
    own_ranks_finish(ranks);
    for (int own = 0; own < ranks->count; own++) {
        assert_ok(ferry_comm_status(ranks->each[own].comm));
        test_stream_copy(ranks->each[own].streams, &each[own].found, &calls->shares[own].buffer);
    }
    for (int own = 0; own < ranks->count; own++) {
        assert_driver(ranks->each[own].place.driver->StreamSynchronize(
            ranks->each[own].streams->stream.handle));
        batch_expect(calls, own, each[own].found.native);
    }
}

/* Gives the number of calls made, from 1 to `wanted`. */
static size_t run_batch(own_ranks *ranks, const location *host, size_t wanted, uint64_t *state)
{
    batch calls = {.ranks = ranks};
    size_t count = min_size(divide_up(wanted, MIN_PASSES), CALLS_A_PASS);
    size_t passes = min_size(wanted / count, PASSES_A_BATCH);
    while (calls.count < count)
        batch_add(&calls, case_at_random(state, ranks->size, random_size(state)));
    batch_load(&calls, *state);
    snapshots each[MAX_CASE_RANKS];
    for (int own = 0; own < ranks->count; own++) {
        const batch_share *share = &calls.shares[own];
        each[own].pinned = *host;
        each[own].pinned.allocation.pinned_for = ranks->each[own].place.device;
        each[own].found = test_buffer_alloc(&each[own].pinned, share->buffer.size);
        each[own].before = test_buffer_alloc(share->buffer.place, share->buffer.size);
        test_stream_copy(ranks->each[own].streams, &each[own].before, &share->buffer);
    }
    for (size_t pass = 0; pass < passes; pass++)
        run_pass(&calls, each, count, state);
    for (int own = 0; own < ranks->count; own++) {
        test_buffer_release(&each[own].before);
        test_buffer_release(&each[own].found);
    }
    batch_close(&calls);
    return passes * count;
}

static void run(fixture *machine, own_ranks *ranks, size_t wanted)
{
    ferry_collective_plan plan = own_ranks_plan(ranks, KIB, FERRY_COMPRESS_AUTO);
    if (!plan.enqueues)
        fail_test("these ranks cannot enqueue: %s", plan.reason);
    bool idle = getenv("FERRY_TEST_IDLE_CARD");
    busy_card busy = {0};
    if (!idle)
        busy_card_start(&busy, &ranks->each->place);
    uint64_t state = first_seed();
    int64_t start = clock_ns();
    for (size_t made = 0; made < wanted;) {
        made += run_batch(ranks, machine->locations, wanted - made, &state);
        printf("%zu calls were exact after %.1f s\n", made,
               (double)(clock_ns() - start) / NS_PER_S);
        fflush(stdout);
    }
    printf("%d ranks went through %s memory\n", ranks->size, plan.peer_memory ? "peer" : "host");
    if (idle)
        return;
    busy_card_stop(&busy);
    printf("They ran beside %zu rounds of %s\n", busy.rounds,
           busy.kernel ? "a kernel on every multiprocessor" : "clearing memory, and no kernel");
}

int main(int argc, char **argv)
{
    long calls = argc > 1 ? strtol(argv[1], NULL, 10) : 600;
    long size = argc > 2 ? strtol(argv[2], NULL, 10) : 3;
    const char *devices = argc > 3 ? argv[3] : "cuda:0";
    long seconds = argc > 4 ? strtol(argv[4], NULL, 10) : 20;
    if (argc > 5 || calls < 1 || size < 1 || size > MAX_CASE_RANKS || seconds < 1 ||
        seconds > MAX_TIMEOUT_SECONDS) {
        fprintf(stderr,
                "usage: %s [CALLS [RANKS [DEVICES [TIMEOUT]]]], such as 1000000 3 cuda:0 20\n",
                argv[0]);
        return 2;
    }
    /* Ranks on one card wait for each other, so their streams must not share a work queue. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* outside a test, cmocka prints its message only so */
    static fixture machine;
    static own_ranks ranks;
    fixture_open(&machine, NULL, devices);
    own_ranks_create(&ranks, &machine, devices, (int)size,
                     (ferry_comm_options){.timeout_ms = (uint32_t)seconds * 1000});
    run(&machine, &ranks, (size_t)calls);
    own_ranks_close(&ranks);
    fixture_close(&machine);
    return 0;
}
