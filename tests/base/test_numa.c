/* Placement in a container whose seccomp profile blocks the memory policy calls, as Docker's does.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/numa.h"
#include "support/test.h"

static void block(unsigned call)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {COUNT_OF(steps), steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        skip_test();
}

static cpu_set_t affinity(void)
{
    cpu_set_t now;
    require(sched_getaffinity(0, sizeof now, &now) == 0);
    return now;
}

/* The thread's CPUs inside a scope for a node that has `cpu`, and some that no machine has. */
static cpu_set_t affinity_near(int cpu)
{
    FILE *file = fopen(NODES_FOLDER "/node1/cpulist", "we");
    require(file && fprintf(file, "%d-%d,1020,1022-9999\n", cpu, cpu) > 0 && fclose(file) == 0);
    cpu_set_t before = affinity();
    numa_scope scope;
    numa_enter(1, &scope);
    cpu_set_t inside = affinity();
    numa_leave(&scope);
    cpu_set_t after = affinity();
    require(CPU_EQUAL(&before, &after));
    return inside;
}

TEST(the_thread_visits_the_node_within_its_own_cpus)
{
    const unsigned calls[] = {SYS_set_mempolicy, SYS_get_mempolicy};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        block(calls[i]);
        int cpu = sched_getcpu();
        cpu_set_t inside = affinity_near(cpu);
        require(CPU_COUNT(&inside) == 1 && CPU_ISSET(cpu, &inside));
        cpu_set_t own = affinity();
        inside = affinity_near(1019);
        require(CPU_EQUAL(&inside, &own));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_thread_visits_the_node_within_its_own_cpus)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
