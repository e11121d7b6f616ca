/* Two blocks of SIZE bytes, which a refused call must leave as they were. */
#ifndef FERRY_TESTS_CONFORMANCE_UNTOUCHED_H
#define FERRY_TESTS_CONFORMANCE_UNTOUCHED_H

#include "support/block.h"

#define SIZE (64 * KIB)

static block to, from;

static inline void open_blocks(const site *dst, const site *src)
{
    to = block_alloc(dst, SIZE);
    from = block_alloc(src, SIZE);
    block_fill(&to, 1);
    block_fill(&from, 2);
}

static inline void close_untouched_blocks(void)
{
    require(block_holds(&to, 1) && block_holds(&from, 2));
    block_release(&from);
    block_release(&to);
}

#endif
