/* Messages that are checked in service. */
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "comm/suite.h"
#include "fake_cuda/control.h"

static void meet_a_late_fault(rank_proc *self)
{
    test_buffer own = test_buffer_alloc(self->place, 4 * MIB);
    pass_pattern(self, &own, 0, 1, 1);
    assert_int_equal(peer_of(self->comm, !self->rank).transport, FERRY_TRANSPORT_IPC);
    require(fake_cuda_set_faults("ipc-corrupt=3M"));
    pass_pattern(self, &own, 0, 1, 2);
    assert_int_equal(peer_of(self->comm, !self->rank).transport, FERRY_TRANSPORT_SHM);
    require(fake_cuda_set_faults(""));
    pass_pattern(self, &own, 0, 1, 3);
    assert_int_equal(peer_of(self->comm, !self->rank).transport, FERRY_TRANSPORT_SHM);
    require(strstr(peer_of(self->comm, !self->rank).reason, "in service"));
    test_buffer_release(&own);
}

TEST(a_mismatch_over_ipc_is_sent_again_through_shm)
{
    rank_procs_run((rank_procs_spec){meet_a_late_fault, 2, "cuda:0,cuda:1", FERRY_TRANSPORT_IPC,
                                     .cache = "late fault"});
}

/* A fault that ends in '=' gets a random offset. */
static const struct {
    const char *text;
    ferry_transport transport;
} faults[] = {
    {"drop:0-1", FERRY_TRANSPORT_IPC},        {"corrupt:0-1=", FERRY_TRANSPORT_IPC},
    {"ipc-corrupt=", FERRY_TRANSPORT_IPC},    {"drop-kernels", FERRY_TRANSPORT_IPC},
    {"copy-stream=2", FERRY_TRANSPORT_IPC},   {"ipc-open,pinned", FERRY_TRANSPORT_IPC},
    {"drop:0-host", FERRY_TRANSPORT_SHM},     {"corrupt:0-host=", FERRY_TRANSPORT_SHM},
    {"drop:host-1", FERRY_TRANSPORT_SHM},     {"corrupt:host-1=", FERRY_TRANSPORT_SHM},
    {"drop-kernels", FERRY_TRANSPORT_SHM},    {"copy-call=2", FERRY_TRANSPORT_SHM},
    {"corrupt:0-host=", FERRY_TRANSPORT_NET}, {"drop:host-1", FERRY_TRANSPORT_NET},
};

typedef struct fault_timer {
    char text[64];
    int64_t delay_ns;
} fault_timer;

static void *start_fault(void *argument)
{
    const fault_timer *timer = argument;
    clock_sleep(timer->delay_ns);
    fake_cuda_set_faults(timer->text);
    return NULL;
}

/* Every other message is received as a region whose rows have gaps. */
static ferry_status pass_under_fault(rank_proc *self, uint64_t seed)
{
    uint64_t state = seed;
    ferry_region region = {.size = sizeof region,
                           .row_bytes = 1 + random_below(&state, 3000),
                           .rows = 1 + random_below(&state, 200),
                           .slices = 1};
    size_t size = region.row_bytes * region.rows;
    size_t pitch = region.dst.row_pitch = region.row_bytes + seed % 2 * 16;
    test_buffer own = test_buffer_alloc(self->place, self->rank ? pitch * region.rows : size);
    test_buffer_fill(&own, self->rank ? ~seed : seed);

    const char *text = faults[self->spec->variant].text;
    fault_timer timer = {.delay_ns = (int64_t)random_below(&state, 300) * NS_PER_US};
    snprintf(timer.text, sizeof timer.text, text[strlen(text) - 1] == '=' ? "%s%zu" : "%s", text,
             random_below(&state, size));
    pthread_t thread;
    require(pthread_create(&thread, NULL, start_fault, &timer) == 0);
    ferry_status status =
        self->rank ? ferry_receive_region(self->comm, own.buffer, &region, 0, 0, NULL, NULL)
                   : ferry_send(self->comm, own.buffer, 0, size, 1, 0, NULL, NULL);
    pthread_join(thread, NULL);
    require(fake_cuda_set_faults(""));
    fake_cuda_clear_errors();

    unsigned char *expected = pattern_create(size, seed);
    unsigned char *found = malloc(own.size);
    require(found);
    test_buffer_read(&own, 0, found, own.size);
    for (size_t row = 0; self->rank && status == FERRY_OK && row < region.rows; row++)
        assert_memory_equal(found + row * pitch, expected + row * region.row_bytes,
                            region.row_bytes);
    free(found);
    free(expected);
    test_buffer_release(&own);
    return status;
}

static void send_until_failure(rank_proc *self)
{
    enum { MESSAGES = 6 };
    test_buffer own = test_buffer_alloc(self->place, KIB);
    pass_pattern(self, &own, 0, 1, 1); /* waits for the proof */
    test_buffer_release(&own);
    rank_procs_barrier(self);
    uint64_t seed = first_seed() * 1000 + (uint64_t)self->spec->variant * (MESSAGES + 1);
    for (int i = 0; i < MESSAGES && pass_under_fault(self, seed + i) == FERRY_OK; i++) {
    }
    rank_procs_barrier(self);
}

TEST(under_full_no_message_succeeds_with_a_wrong_byte)
{
    for (int i = 0; i < (int)COUNT_OF(faults); i++) {
        char cache[32];
        snprintf(cache, sizeof cache, "seeded %d", i);
        rank_procs_run((rank_procs_spec){send_until_failure, 2, "cuda:0,cuda:1",
                                         faults[i].transport, .cache = cache, .verify = "full",
                                         .variant = i});
    }
}

int run_checks(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mismatch_over_ipc_is_sent_again_through_shm),
        cmocka_unit_test(under_full_no_message_succeeds_with_a_wrong_byte),
    };
    return cmocka_run_group_tests_name("checks", tests, NULL, NULL);
}
