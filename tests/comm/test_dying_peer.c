/* A peer that dies at the worst moment: its kernel has taken the connection, and it has not. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "comm/crew.h"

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

static bool is_stopped(pid_t process)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", process);
    FILE *file = fopen(text, "re");
    require(file && fgets(text, sizeof text, file));
    fclose(file);
    return strstr(text, ") T ") != NULL;
}

static void connect_to_the_dying(hand *self)
{
    pid_t own = getpid();
    pid_t processes[2];
    crew_allgather(self, &own, processes, sizeof own);
    if (self->rank == 1)
        raise(SIGSTOP);
    while (!is_stopped(processes[1]))
        clock_sleep(NS_PER_MS);
    clock_sleep(50 * NS_PER_MS); /* for its other threads */
    doomed = processes[1];
    assert_refused(ferry_barrier(self->comm, NULL, NULL), FERRY_RANK_FAILED, "rank 1 is lost");
    require(doomed == 0);
}

TEST(a_rank_that_dies_while_it_is_being_connected_to_is_named)
{
    crew_run((crew_spec){connect_to_the_dying, 2, "host", FERRY_TRANSPORT_NET, .victims = 1U << 1});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_dies_while_it_is_being_connected_to_is_named),
    };
    return cmocka_run_group_tests_name("dying peer", tests, NULL, NULL);
}
