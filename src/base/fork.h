/* Living in a process that may fork at any time, on any thread. */
#ifndef FERRY_BASE_FORK_H
#define FERRY_BASE_FORK_H

#include <stdbool.h>

/*
 * Between these two, another thread's fork() waits, for a second at most. They go around calls of
 * the dynamic loader: a child forked during one inherits the loader's lock, and hangs at its own
 * first such call. They must not nest.
 */
void fork_block(void);
void fork_unblock(void);

/* dlopen(), between those two. */
void *fork_safe_dlopen(const char *name, int flags);

/* Whether this process is a forked child, and its parent had loaded the code at `address`. */
bool fork_inherited(const void *address);

#endif
