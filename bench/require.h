/* A benchmark ends at its first failure. */
#ifndef FERRY_BENCH_REQUIRE_H
#define FERRY_BENCH_REQUIRE_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <gpuferry.h>

/* Each benchmark defines it. It starts the message. */
extern const char bench_name[];

static inline void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s: %s failed. %s\n", bench_name, what, ferry_last_error());
    exit(1);
}

#define FERRY(call) require((call) == FERRY_OK, #call)

#endif
