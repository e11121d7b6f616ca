#include "base/numa.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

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

void numa_enter(int node, numa_scope *scope)
{
    *scope = (numa_scope){0};
    if (node < 0 || (size_t)node >= MASK_BITS ||
        syscall(SYS_get_mempolicy, &scope->mode, scope->mask, MASK_BITS, NULL, 0) != 0)
        return;
    /* A binding by numactl or a batch system is the user's decision. */
    if (scope->mode == MPOL_BIND)
        return;
    unsigned long mask[NUMA_MASK_WORDS] = {0};
    mask[node / WORD_BITS] = 1UL << (node % WORD_BITS);
    scope->changed = syscall(SYS_set_mempolicy, MPOL_PREFERRED, mask, MASK_BITS) == 0;
}

void numa_leave(const numa_scope *scope)
{
    if (scope->changed)
        syscall(SYS_set_mempolicy, scope->mode, scope->mask, MASK_BITS);
}
