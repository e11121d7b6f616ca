/* The system's limits on shared memory are named, since their errno texts mislead. */
#include <errno.h>
#include <sys/shm.h>

#include "base/error.h"
#include "base/segment.h"
#include "support/test.h"

static int refusal;

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's name. */
int __wrap_shmget(key_t key, size_t size, int flags);
int __wrap_shmget(key_t key __attribute__((unused)), size_t size __attribute__((unused)),
                  int flags __attribute__((unused)))
{
    errno = refusal;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */

static bool names(int cause, const char *limit)
{
    segment unused;
    refusal = cause;
    return segment_create(MIB, &unused) == FERRY_NO_MEMORY && strstr(error_text(), limit);
}

TEST(each_limit_is_named)
{
    require(names(ENOSPC, "kernel.shmmni") && names(ENOSPC, "kernel.shmall"));
    require(!names(ENOSPC, "No space left") && names(EINVAL, "kernel.shmmax"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_limit_is_named)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
