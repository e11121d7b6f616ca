#include "base/numa.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef NODES_FOLDER
#define NODES_FOLDER "/sys/devices/system/node"
#endif

#define WORD_BITS (sizeof(unsigned long) * CHAR_BIT)
#define MASK_BITS (NUMA_MASK_WORDS * WORD_BITS)

int numa_node_of_pci(const char *address)
{
    char text[96];
    snprintf(text, sizeof text, "/sys/bus/pci/devices/%s/numa_node", address);
    FILE *file = *address ? fopen(text, "re") : NULL;
    if (!file)
        return -1;
    int node = fgets(text, sizeof text, file) ? (int)strtol(text, NULL, 10) : -1;
    fclose(file);
    return node;
}

/* The kernel lists them as "0-15,32-47". */
static void read_cpus_of(int node, cpu_set_t *cpus)
{
    char text[4096];
    CPU_ZERO(cpus);
    snprintf(text, sizeof text, NODES_FOLDER "/node%d/cpulist", node);
    FILE *file = fopen(text, "re");
    if (!file)
        return;
    for (char *at = fgets(text, sizeof text, file); at && *at >= '0' && *at <= '9';
         at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            CPU_SET(cpu, cpus);
    }
    fclose(file);
}

/* By default a page comes from the node that touches it. The thread stays within its own CPUs. */
static void move_to(int node, numa_scope *scope)
{
    cpu_set_t near;
    if (sched_getaffinity(0, sizeof scope->cpus, &scope->cpus) != 0)
        return;
    read_cpus_of(node, &near);
    CPU_AND(&near, &near, &scope->cpus);
    scope->moved = CPU_COUNT(&near) > 0 && !CPU_EQUAL(&near, &scope->cpus) &&
                   sched_setaffinity(0, sizeof near, &near) == 0;
}

void numa_enter(int node, numa_scope *scope)
{
    *scope = (numa_scope){0};
    if (node < 0 || (size_t)node >= MASK_BITS)
        return;
    if (syscall(SYS_get_mempolicy, &scope->mode, scope->mask, MASK_BITS, NULL, 0) == 0) {
        /* A binding by numactl or a batch system is the user's decision. */
        if (scope->mode == MPOL_BIND)
            return;
        unsigned long mask[NUMA_MASK_WORDS] = {0};
        mask[node / WORD_BITS] = 1UL << (node % WORD_BITS);
        scope->changed = syscall(SYS_set_mempolicy, MPOL_PREFERRED, mask, MASK_BITS) == 0;
    }
    if (!scope->changed)
        move_to(node, scope);
}

void numa_leave(const numa_scope *scope)
{
    if (scope->changed)
        syscall(SYS_set_mempolicy, scope->mode, scope->mask, MASK_BITS);
    if (scope->moved)
        sched_setaffinity(0, sizeof scope->cpus, &scope->cpus);
}
