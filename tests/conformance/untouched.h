/* Two buffers of SIZE bytes, which a refused call must leave as they were. */
#ifndef FERRY_TESTS_CONFORMANCE_UNTOUCHED_H
#define FERRY_TESTS_CONFORMANCE_UNTOUCHED_H

#include "support/test_buffer.h"

#define SIZE (64 * KIB)

static test_buffer to, from;

static inline void open_blocks(const location *dst, const location *src)
{
    to = test_buffer_alloc(dst, SIZE);
    from = test_buffer_alloc(src, SIZE);
    test_buffer_fill(&to, 1);
    test_buffer_fill(&from, 2);
}

static inline void close_untouched_blocks(void)
{
    require(test_buffer_holds(&to, 1) && test_buffer_holds(&from, 2));
    test_buffer_release(&from);
    test_buffer_release(&to);
}

#endif
