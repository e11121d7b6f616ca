/* Counts the calls of a buffer's on_release. */
#ifndef FERRY_TESTS_NOTICE_H
#define FERRY_TESTS_NOTICE_H

#include <stdatomic.h>

#include "base/clock.h"
#include "support/block.h"

typedef atomic_int notice;

static inline void notice_count(void *calls)
{
    atomic_fetch_add((notice *)calls, 1);
}

static inline ferry_buffer_options notice_options(notice *calls)
{
    atomic_store(calls, 0);
    return (ferry_buffer_options){.size = sizeof(ferry_buffer_options),
                                  .on_release = notice_count,
                                  .on_release_argument = calls};
}

/* Waits, without calling gpuferry, for the one call. */
static inline void notice_await(notice *calls)
{
    for (int64_t deadline = clock_deadline(30000); !atomic_load(calls) && clock_ns() < deadline;)
        clock_sleep(100 * NS_PER_US);
    assert_int_equal(atomic_load(calls), 1);
}

#endif
