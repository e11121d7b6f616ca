#include "base/fork.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

/* The wait is bounded, since a library that is being loaded may itself fork or wait for a fork. */
enum { MAX_FORK_DELAY_MS = 1000, MAX_INHERITED = 2048 };

static atomic_int blockers, forks_pending;
static _Thread_local bool blocks_here;

/* The load addresses of the shared objects at the latest fork. Only a new child writes them. */
static uintptr_t inherited[MAX_INHERITED];
static size_t inherited_count;

void fork_block(void)
{
    backoff pause = {0};
    for (blockers++; forks_pending > 0; blockers++) {
        blockers--;
        backoff_pause(&pause);
    }
    blocks_here = true;
}

void fork_unblock(void)
{
    blocks_here = false;
    blockers--;
}

void *fork_safe_dlopen(const char *name, int flags)
{
    fork_block();
    void *library = dlopen(name, flags);
    fork_unblock();
    return library;
}

static void before_fork(void)
{
    forks_pending++;
    int64_t deadline = clock_deadline(MAX_FORK_DELAY_MS);
    for (backoff pause = {0}; blockers > blocks_here && clock_ns() < deadline;)
        backoff_pause(&pause);
}

static void resume_parent(void)
{
    forks_pending--;
}

/* Reads the debugger's list of objects, because dl_iterate_phdr() would take the loader's lock. */
static void start_child(void)
{
    forks_pending = 0;
    blockers = blocks_here;
    inherited_count = 0;
    for (const struct link_map *each = _r_debug.r_map; each && inherited_count < MAX_INHERITED;
         each = each->l_next)
        inherited[inherited_count++] = each->l_addr;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, resume_parent, start_child);
}

bool fork_inherited(const void *address)
{
    Dl_info info;
    if (inherited_count == 0 || !dladdr(address, &info))
        return false;
    for (size_t i = 0; i < inherited_count; i++) {
        if (inherited[i] == (uintptr_t)info.dli_fbase)
            return true;
    }
    return false;
}
