/* A test program made of groups, which can be run one at a time. */
#ifndef FERRY_TESTS_GROUPS_H
#define FERRY_TESTS_GROUPS_H

#include <stddef.h>

typedef struct test_group {
    const char *name;
    int (*run)(void); /* gives the number of failures */
} test_group;

/* Runs `PROGRAM [GROUP [TEST-PATTERN]]`, and gives its exit status. */
int run_groups(const test_group *groups, size_t count, int argc, char **argv);

#endif
