#include "preload/cupti/addresses.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <string.h>

#include "preload/cupti/record.h"

enum { KEPT_CALLS = 1 << 18, MAX_OWN_RANGES = 1024, STACK_DEPTH = 24 };

typedef struct address_range {
    uint64_t start, end;
} address_range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static copy_call calls[KEPT_CALLS]; /* a ring, sorted by order */
static uint64_t call_count;
static address_range own[MAX_OWN_RANGES];
static size_t own_count;

static copy_call *call_at(uint64_t index)
{
    return &calls[index % KEPT_CALLS];
}

static uint64_t oldest_call(void)
{
    return call_count > KEPT_CALLS ? call_count - KEPT_CALLS : 0;
}

void addresses_add_call(const copy_call *call)
{
    pthread_mutex_lock(&lock);
    uint64_t at = call_count++;
    /* Insert in order: a thread with a later call number may have taken the lock first. */
    for (; at > oldest_call() && order_precedes(call->order, call_at(at - 1)->order); at--)
        *call_at(at) = *call_at(at - 1);
    *call_at(at) = *call;
    pthread_mutex_unlock(&lock);
}

bool addresses_find_call(uint32_t order, copy_call *out)
{
    pthread_mutex_lock(&lock);
    uint64_t low = oldest_call();
    for (uint64_t high = call_count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (order_precedes(call_at(middle)->order, order))
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < call_count && call_at(low)->order == order;
    if (found)
        *out = *call_at(low);
    pthread_mutex_unlock(&lock);
    return found;
}

static bool called_by_gpuferry(void)
{
    void *frames[STACK_DEPTH];
    int count = backtrace(frames, STACK_DEPTH);
    Dl_info info;
    for (int i = 0; i < count; i++)
        if (dladdr(frames[i], &info) && info.dli_fname && strstr(info.dli_fname, "libgpuferry.so"))
            return true;
    return false;
}

void addresses_add_pinned(uint64_t start, uint64_t size)
{
    address_range added = {start, start + size};
    bool is_own = called_by_gpuferry();
    pthread_mutex_lock(&lock);
    size_t kept = 0;
    for (size_t i = own_count == MAX_OWN_RANGES; i < own_count; i++)
        if (own[i].end <= added.start || own[i].start >= added.end)
            own[kept++] = own[i];
    if (is_own)
        own[kept++] = added;
    own_count = kept;
    pthread_mutex_unlock(&lock);
}

bool addresses_is_own(uint64_t address)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < own_count && !found; i++)
        found = address >= own[i].start && address < own[i].end;
    pthread_mutex_unlock(&lock);
    return found;
}
