/* A peer that dies at the worst moments of a TCP handshake, where UCX can abort the process. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "comm/rank_procs.h"
#include "comm/transport/ucx.h"

static _Atomic pid_t doomed;

/* UCX calls this one instead of the C library's. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved. */
int connect(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    int result = (int)syscall(SYS_connect, descriptor, address, size);
    int cause = errno;
    pid_t victim = atomic_exchange(&doomed, 0);
    if (victim) {
        struct pollfd reset = {.fd = descriptor};
        require(kill(victim, SIGKILL) == 0 && poll(&reset, 1, 60000) == 1);
    }
    errno = cause;
    return result;
}

/* The kernel's letter for it, or 0 once it is gone. */
static int state_of(pid_t process)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", process);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    const char *name_end = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    return name_end ? name_end[2] : 0;
}

static void await_stop(pid_t process)
{
    while (state_of(process) != 'T')
        clock_sleep(NS_PER_MS);
    clock_sleep(20 * NS_PER_MS); /* for its other threads */
}

/* Its kernel has taken the connection, and it has not. */
static void connect_to_the_dying(rank_proc *self)
{
    pid_t own = getpid();
    pid_t processes[2];
    rank_procs_allgather(self, &own, processes, sizeof own);
    if (self->rank == 1)
        raise(SIGSTOP);
    await_stop(processes[1]);
    doomed = processes[1];
    assert_refused(ferry_barrier(self->comm, NULL, NULL), FERRY_RANK_FAILED, "rank 1 is lost");
    require(doomed == 0);
}

TEST(a_rank_that_dies_while_it_is_being_connected_to_is_named)
{
    rank_procs_run((rank_procs_spec){connect_to_the_dying, 2, "host", FERRY_TRANSPORT_NET,
                                     .victims = 1U << 1});
}

typedef struct card {
    pid_t process;
    char address[4096];
} card;

static void send_to(net *n, const card *other, net_link *link, net_request *request)
{
    static const char bytes[64];
    assert_ok(net_connect(n, other->address, link));
    net_send(link, bytes, sizeof bytes, 1, request);
}

static void make_passes(net *n, int count)
{
    for (int pass = 0; pass < count; pass++, clock_sleep(NS_PER_MS))
        net_progress(n);
}

/* Rank 1 connects and dies. Rank 0 has made `variant` passes over that, and connects in turn. */
static void cross_a_dead_connection(rank_proc *self)
{
    net *n;
    size_t size;
    card own = {.process = getpid()};
    card cards[2];
    net_link link = {0};
    net_request request;
    assert_ok(net_open(&n));
    const void *address = net_address(n, &size);
    require(size <= sizeof own.address);
    memcpy(own.address, address, size);
    rank_procs_allgather(self, &own, cards, sizeof own);
    if (self->rank == 1) {
        send_to(n, &cards[0], &link, &request);
        make_passes(n, 5);
        raise(SIGKILL);
    }
    while (state_of(cards[1].process) != 0)
        clock_sleep(NS_PER_MS);
    make_passes(n, self->spec->variant);
    send_to(n, &cards[1], &link, &request);
    while (!link.error || !net_request_ended(&request))
        make_passes(n, 1);
    net_disconnect(&link);
    make_passes(n, 5);
    net_close(n);
}

/* Which of two crossing connections UCX keeps depends on their random ports. */
TEST(connecting_to_a_rank_that_connected_first_and_died_fails_cleanly)
{
    for (int round = 0; round < 32; round++)
        rank_procs_run((rank_procs_spec){cross_a_dead_connection, 2, "host", .bare = true,
                                         .victims = 1U << 1, .variant = round % 4});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_dies_while_it_is_being_connected_to_is_named),
        cmocka_unit_test(connecting_to_a_rank_that_connected_first_and_died_fails_cleanly),
    };
    return cmocka_run_group_tests_name("dying peer", tests, NULL, NULL);
}
