#include "engine/handle.h"

#include <pthread.h>
#include <stdatomic.h>

static _Atomic uint32_t generation;

static void note_fork(void)
{
    generation++;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

handle handle_new(handle_kind kind, ferry_context *context)
{
    return (handle){kind, generation, context};
}

bool handle_is_forked(const handle *header)
{
    return header->generation != generation;
}
