/* cmocka, with the headers that it needs first, and assertions for gpuferry's conventions. */
#ifndef FERRY_TESTS_TEST_H
#define FERRY_TESTS_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"

/* base/error.h has the library's macro of this name. */
#undef fail

/* As cmocka's, but analysers see that they do not return. Only for the test's own thread. */
#define fail_test(...) \
    (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__), abort())
#define skip_test() (_skip(__FILE__, __LINE__), abort())
#define require(condition) ((condition) ? (void)0 : fail_test("%s is false", #condition))

/* Defines a test that takes nothing from its fixture. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(call) \
    ((call) == FERRY_OK ? (void)0 : fail_test("%s: %s", #call, ferry_last_error()))

/* For CUresult and cl_int alike. */
#define assert_driver(call) assert_int_equal((call), 0)

#endif
