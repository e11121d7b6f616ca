#include "support/groups.h"

#include <stdbool.h>
#include <stdio.h>

#include "support/test.h"

int run_groups(const test_group *groups, size_t count, int argc, char **argv)
{
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    bool ran = false;
    bool failed = false;
    for (size_t i = 0; i < count; i++) {
        if (argc > 1 && strcmp(argv[1], groups[i].name) != 0)
            continue;
        ran = true;
        failed |= groups[i].run() != 0;
    }
    if (ran)
        return failed;
    fprintf(stderr, "usage: %s [GROUP [TEST-PATTERN]]\ngroups:", argv[0]);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, " %s", groups[i].name);
    fprintf(stderr, "\n");
    return 2;
}
