/* Counts the calls of a buffer's on_release. */
#ifndef FERRY_TESTS_SUPPORT_RELEASE_COUNTER_H
#define FERRY_TESTS_SUPPORT_RELEASE_COUNTER_H

#include <stdatomic.h>

#include "base/clock.h"
#include "support/test_buffer.h"

typedef atomic_int release_counter;

static inline void release_counter_add(void *calls)
{
    atomic_fetch_add((release_counter *)calls, 1);
}

static inline ferry_buffer_options release_counter_options(release_counter *calls)
{
    atomic_store(calls, 0);
    return (ferry_buffer_options){.size = sizeof(ferry_buffer_options),
                                  .on_release = release_counter_add,
                                  .on_release_argument = calls};
}

/* Waits, without calling gpuferry, for the one call. */
static inline void release_counter_await(release_counter *calls)
{
    for (int64_t deadline = clock_deadline(30000); !atomic_load(calls) && clock_ns() < deadline;)
        clock_sleep(100 * NS_PER_US);
    assert_int_equal(atomic_load(calls), 1);
}

#endif
