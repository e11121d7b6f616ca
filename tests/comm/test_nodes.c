/*
 * Two nodes of two ranks each: network and IPC namespaces of the test's own, joined by a veth pair.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "comm/rank_procs.h"

enum { EXIT_SKIPPED = 77, RANKS = 4 };

static struct {
    int net, ipc;
} nodes[2];

static bool write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    fputs(text, file);
    return fclose(file) == 0;
}

static bool become_root_of_own_namespace(void)
{
    char user[64];
    char group[64];
    snprintf(user, sizeof user, "0 %u 1", geteuid());
    snprintf(group, sizeof group, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_file("/proc/self/setgroups", "deny") &&
           write_file("/proc/self/uid_map", user) && write_file("/proc/self/gid_map", group);
}

/* Only ever called inside the test's own network namespaces. */
static bool run_ip(const char *arguments)
{
    char script[256];
    snprintf(script, sizeof script, "PATH=$PATH:/sbin:/usr/sbin; ip %s", arguments);
    char *words[] = {"sh", "-c", script, NULL};
    pid_t child;
    int status;
    return posix_spawnp(&child, "sh", NULL, NULL, words, environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

/* UCX finds its devices in sysfs, which shows the namespace of whoever mounted it. */
static bool enter_node(int node)
{
    return setns(nodes[node].net, CLONE_NEWNET) == 0 && setns(nodes[node].ipc, CLONE_NEWIPC) == 0 &&
           unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("sysfs", "/sys", "sysfs", 0, NULL) == 0;
}

/* The kernel takes up to a second to report a new link, and UCX passes over it until then. */
static bool await_link(int node)
{
    char state[16] = "";
    bool entered = enter_node(node);
    for (int64_t deadline = clock_deadline(10000); entered && clock_ns() < deadline;
         clock_sleep(10 * NS_PER_MS)) {
        FILE *file = fopen("/sys/class/net/wire/operstate", "re");
        bool up = file && fgets(state, sizeof state, file) && strcmp(state, "up\n") == 0;
        if (file)
            fclose(file);
        if (up)
            return true;
    }
    return false;
}

static bool create_nodes(void)
{
    if (geteuid() != 0 && !become_root_of_own_namespace())
        return false;
    for (int node = 0; node < 2; node++) {
        if (unshare(CLONE_NEWNET | CLONE_NEWIPC) != 0)
            return false;
        nodes[node].net = open("/proc/self/ns/net", O_RDONLY); /* `ip` inherits it */
        nodes[node].ipc = open("/proc/self/ns/ipc", O_RDONLY);
    }
    char wire[128];
    snprintf(wire, sizeof wire,
             "link add name wire type veth peer name wire netns /proc/self/fd/%d", nodes[0].net);
    return run_ip(wire) && run_ip("address add 192.0.2.2/24 dev wire") &&
           run_ip("link set wire up") && setns(nodes[0].net, CLONE_NEWNET) == 0 &&
           run_ip("address add 192.0.2.1/24 dev wire") && run_ip("link set wire up") &&
           await_link(1) && await_link(0);
}

/* The ranks alternate, so that a ring in the order of the ranks would cross the link four times. */
static void join_node(int rank)
{
    require(rank % 2 == 0 || enter_node(1)); /* the test itself stays in node 0 */
    setenv("UCX_NET_DEVICES", "wire", 1);
}

static void work_across_nodes(rank_proc *self)
{
    enum { COUNT = 500009 };
    assert_ok(checked_all_reduce(self, COUNT, 0));
    uint64_t own = 0;
    uint64_t crossed[RANKS];
    for (int rank = !(self->rank % 2); rank < RANKS; rank += 2)
        own += peer_of(self->comm, rank).bytes_sent;
    rank_procs_allgather(self, &own, crossed, sizeof own);
    require(!crossed[0] + !crossed[1] + !crossed[2] + !crossed[3] == 2);

    assert_ok(checked_all_reduce(self, 11, 1));
    test_buffer data = test_buffer_alloc(self->place, MIB + 1);
    for (int pair = 0; pair < RANKS * RANKS; pair++)
        if (pair / RANKS != pair % RANKS)
            pass_pattern(self, &data, pair / RANKS, pair % RANKS, pair);
    for (int rank = 0; rank < RANKS; rank++) {
        ferry_peer_info info = peer_of(self->comm, rank);
        bool far = rank % 2 != self->rank % 2;
        require(info.node == (uint32_t)rank % 2 && info.over_tcp == far);
        require((info.transport == FERRY_TRANSPORT_NET) == far);
    }
    test_buffer_release(&data);
}

TEST(results_are_right_across_nodes)
{
    rank_procs_run((rank_procs_spec){work_across_nodes, RANKS, "cuda:0,opencl:0,host,cuda:1",
                                     .prepare = join_node});
}

static void lose_a_rank(rank_proc *self)
{
    assert_ok(checked_all_reduce(self, 200003, 0));
    rank_procs_barrier(self); /* or the fault could strike a rank that is still in that call */
    if (self->rank == 3)
        signal_self_soon(SIGKILL);
    reduce_until_failure(self, "failed: rank 3 ");
}

TEST(a_killed_rank_is_named_on_both_nodes)
{
    rank_procs_run((rank_procs_spec){lose_a_rank, RANKS, .prepare = join_node, .victims = 1U << 3});
}

static void *cut_the_wire(void *cut)
{
    *(bool *)cut = run_ip("link set wire down");
    return NULL;
}

static void lose_the_link(rank_proc *self)
{
    pthread_t cutter;
    bool cuts = self->rank == 0, cut = false;
    assert_ok(checked_all_reduce(self, 200003, 0));
    rank_procs_barrier(self); /* or the fault could strike a rank that is still in that call */
    require(!cuts || pthread_create(&cutter, NULL, cut_the_wire, &cut) == 0);
    reduce_until_failure(self, "failed: rank ");
    int named = strstr(ferry_last_error(), "rank ")[strlen("rank ")] - '0';
    if (named % 2 == self->rank % 2)
        fail_test("rank %d blames its own node: %s", self->rank, ferry_last_error());
    require(!cuts || (pthread_join(cutter, NULL) == 0 && cut));
}

TEST(a_dropped_link_fails_every_rank)
{
    rank_procs_run(
        (rank_procs_spec){lose_the_link, RANKS, .timeout_ms = 2000, .prepare = join_node});
}

int main(void)
{
    if (!create_nodes()) {
        puts("Skipped: this process cannot make namespaces with a veth pair between them.");
        return EXIT_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_are_right_across_nodes),
        cmocka_unit_test(a_killed_rank_is_named_on_both_nodes),
        cmocka_unit_test(a_dropped_link_fails_every_rank),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
