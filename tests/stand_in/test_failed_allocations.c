/* Each of the library's host allocations fails in turn. A call then works, or gives an error. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#include <gpuferry/comm.h>

#include "support/copy_case.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's own names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The library's allocations until one fails. Those of the drivers and the test never do. */
static atomic_long countdown_to_failure;

static bool fails(const void *caller)
{
    Dl_info info;
    return countdown_to_failure > 0 && dladdr(caller, &info) &&
           strstr(info.dli_fname, "libgpuferry") && --countdown_to_failure == 0;
}

__attribute__((visibility("default"))) void *malloc(size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

__attribute__((visibility("default"))) void *calloc(size_t nmemb, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(nmemb, size);
}

/* Ends the failure, and tells whether the call got as far as that. */
static bool has_failed(void)
{
    return atomic_exchange(&countdown_to_failure, 0) <= 0;
}

TEST(in_making_a_communicator)
{
    enum { RANKS = 3 };
    fixture machine;
    fixture_open(&machine, NULL, "host");
    ferry_device *host = machine.locations[0].device;
    ferry_device *const devices[RANKS] = {host, host, host};
    long n = 1;
    for (bool failed = true; failed; n++) {
        ferry_comm *comms[RANKS];
        countdown_to_failure = n;
        ferry_status status = ferry_comm_create_local(machine.context, devices, RANKS, NULL, comms);
        failed = has_failed();
        require(failed || status == FERRY_OK);
        for (int i = 0; i < RANKS && status == FERRY_OK; i++)
            assert_ok(ferry_comm_destroy(comms[i]));
    }
    require(n > RANKS);
    fixture_close(&machine);
}

static void fail_each_in_copy(ferry_route route)
{
    long n = 1;
    for (bool failed = true; failed; n++) {
        fixture machine;
        fixture_open(&machine, NULL, "cuda:0,cuda:1");
        copy_case sent = copy_case_of_list(1, 50, 4 * KIB);
        sent.options.route = route;
        copy_case_open(&sent, &machine.locations[2], &machine.locations[1]);
        countdown_to_failure = n;
        ferry_status status = copy_case_copy(&sent);
        failed = has_failed();
        if (status == FERRY_OK || !failed)
            copy_case_check(&sent, status);
        copy_case_close(&sent);
        fixture_close(&machine);
    }
    require(n > 3);
}

TEST(in_a_checked_copy_and_its_proof)
{
    setenv("GPUFERRY_VERIFY", "full", 1);
    fail_each_in_copy(FERRY_ROUTE_STAGED);
    fail_each_in_copy(FERRY_ROUTE_PEER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(in_making_a_communicator),
                                       cmocka_unit_test(in_a_checked_copy_and_its_proof)};
    alarm(300); /* a call that hangs ends the test */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
