/* UCX with device memory, on the stand-in of tests/fake_ucx, and UCX's manners in the process. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "comm/rank_procs.h"
#include "fake_ucx/layer.h"

static fake_ucx_counters *counters(void)
{
    fake_ucx_counters *found = dlsym(dlopen("libucp.so.0", RTLD_NOW), "fake_ucx_counted");
    require(found);
    return found;
}

/* Passes checked patterns for long enough that the path's proof has ended. */
static ferry_peer_info exchange(rank_proc *self, bool awaits_verdict)
{
    test_buffer own = test_buffer_alloc(self->place, 3 * MIB + 5);
    int64_t deadline = clock_deadline(60000);
    for (int round = 0, after = 0; after < 4; round++) {
        pass_pattern(self, &own, round % 2, !(round % 2), round);
        bool ready = !awaits_verdict || clock_ns() > deadline ||
                     peer_of(self->comm, !self->rank).verdict != FERRY_VERDICT_UNTRIED;
        bool all[2];
        rank_procs_allgather(self, &ready, all, sizeof ready);
        after += all[0] && all[1];
    }
    test_buffer_release(&own);
    return peer_of(self->comm, !self->rank);
}

static void use_device_memory(rank_proc *self)
{
    exchange(self, true);
    size_t before = counters()->device_bytes;
    ferry_peer_info other = exchange(self, false);
    require(other.device_memory && !other.over_tcp && other.verdict == FERRY_VERDICT_OK);
    require(counters()->device_bytes - before >= 12 * MIB);
    assert_ok(checked_all_reduce(self, 300007, 0));
    assert_int_equal(counters()->endpoint_prints, 1);
}

static void stage_everything(rank_proc *self)
{
    require(!exchange(self, false).device_memory && counters()->device_bytes == 0);
}

static void avoid_the_path(rank_proc *self)
{
    ferry_peer_info other = exchange(self, true);
    require(!other.device_memory && other.verdict == FERRY_VERDICT_CORRUPT);
}

static void run_with_card(const char *card, void (*body)(rank_proc *self))
{
    setenv("FAKE_UCX_CARD", card, 1);
    rank_procs_run((rank_procs_spec){body, 2, "cuda:0,cuda:1", .transport = FERRY_TRANSPORT_NET});
}

TEST(a_card_takes_device_memory_by_peermem_or_dma_buf)
{
    run_with_card("peermem", use_device_memory);
    run_with_card("dmabuf", use_device_memory);
}

TEST(a_card_without_gpudirect_is_never_handed_device_memory)
{
    run_with_card("plain", stage_everything);
}

TEST(a_card_that_corrupts_device_memory_is_avoided)
{
    setenv("FAKE_UCX_CORRUPT", "1", 1);
    run_with_card("dmabuf", avoid_the_path);
}

static const int watched[] = {SIGHUP, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
static struct sigaction actions_before[COUNT_OF(watched)];
static stack_t stack_before;

static void note_signals(int rank)
{
    signal(SIGHUP, rank ? SIG_IGN : SIG_DFL);
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        sigaction(watched[i], NULL, &actions_before[i]);
    sigaltstack(NULL, &stack_before);
}

static void compare_signals(rank_proc *self)
{
    assert_ok(ferry_barrier(self->comm, NULL, NULL));
    for (size_t i = 0; i < COUNT_OF(watched); i++) {
        struct sigaction now;
        sigaction(watched[i], NULL, &now);
        bool asked_for = self->spec->variant && watched[i] == SIGHUP;
        require((now.sa_handler != actions_before[i].sa_handler) == asked_for);
    }
    stack_t stack;
    sigaltstack(NULL, &stack);
    require(stack.ss_sp == stack_before.ss_sp);
}

TEST(the_application_keeps_its_signals_unless_it_asks)
{
    rank_procs_spec spec = {compare_signals, 2, "host", FERRY_TRANSPORT_NET,
                            .prepare = note_signals};
    rank_procs_run(spec);
    setenv("UCX_DEBUG_SIGNO", "SIGHUP", 1);
    spec.variant = 1;
    rank_procs_run(spec);
}

static FILE *output;

/* UCX warns of a transport that it does not know. */
static void provoke_a_warning(int rank)
{
    (void)rank;
    fflush(stdout);
    output = tmpfile();
    require(output && dup2(fileno(output), STDOUT_FILENO) >= 0);
    setenv("UCX_TLS", "tcp,self,pigeon", 1);
}

static void measure_output(rank_proc *self)
{
    struct stat about;
    assert_ok(ferry_barrier(self->comm, NULL, NULL));
    fflush(stdout);
    require(fstat(fileno(output), &about) == 0 && (about.st_size > 0) == self->spec->variant);
}

TEST(ucx_prints_only_when_asked)
{
    rank_procs_spec spec = {measure_output, 2, "host", FERRY_TRANSPORT_NET,
                            .prepare = provoke_a_warning};
    rank_procs_run(spec);
    setenv("UCX_LOG_LEVEL", "warn", 1);
    spec.variant = 1;
    rank_procs_run(spec);
}

static int clear_settings(void **state __attribute__((unused)))
{
    return unsetenv("FAKE_UCX_CARD") || unsetenv("FAKE_UCX_CORRUPT") ||
           unsetenv("UCX_DEBUG_SIGNO") || unsetenv("UCX_LOG_LEVEL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_card_takes_device_memory_by_peermem_or_dma_buf, clear_settings),
        cmocka_unit_test_setup(a_card_without_gpudirect_is_never_handed_device_memory,
                               clear_settings),
        cmocka_unit_test_setup(a_card_that_corrupts_device_memory_is_avoided, clear_settings),
        cmocka_unit_test_setup(the_application_keeps_its_signals_unless_it_asks, clear_settings),
        cmocka_unit_test_setup(ucx_prints_only_when_asked, clear_settings),
    };
    return cmocka_run_group_tests_name("ucx", tests, NULL, NULL);
}
