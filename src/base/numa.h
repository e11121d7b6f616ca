/*
 * Placing new pages near a device. Two system calls do it; loading an hwloc topology for the same
 * end would add tens of milliseconds to a program's first copy on a large host.
 */
#ifndef FERRY_BASE_NUMA_H
#define FERRY_BASE_NUMA_H

#include <sched.h>
#include <stdbool.h>

enum { NUMA_MASK_WORDS = 16 };

/* The node of the PCI device at an address such as "0000:3b:00.0", or -1. */
int numa_node_of_pci(const char *address);

typedef struct numa_scope {
    bool changed;
    int mode;
    unsigned long mask[NUMA_MASK_WORDS];
    bool moved;
    cpu_set_t cpus; /* the thread's own, if it was moved */
} numa_scope;

/*
 * Until numa_leave(), pages that this thread touches first prefer `node`. Where memory policies are
 * blocked, as in Docker by default, the thread runs on that node meanwhile. Best effort.
 */
void numa_enter(int node, numa_scope *scope);
void numa_leave(const numa_scope *scope);

#endif
