/* An OpenCL driver that runs the library's kernels wrongly. */
#include <gpuferry/region.h>

#include "support/range_copy.h"

enum { ROW = 24, ROWS = 3000, PITCH = 40 };

static fixture machine;

static void check_rows(const location *place, ferry_route route)
{
    size_t size = (size_t)ROWS * PITCH;
    test_buffer to = test_buffer_alloc(place, size);
    test_buffer from = test_buffer_alloc(place, size);
    unsigned char *expected = pattern_create(size, 1);
    unsigned char *source = pattern_create(size, 2);
    test_buffer_write(&to, 0, expected, size);
    test_buffer_write(&from, 0, source, size);
    for (size_t at = 0; at < size; at += PITCH)
        memcpy(expected + at, source + at, ROW);

    ferry_region region = {sizeof region, ROW, ROWS, 1, {0, PITCH, 0}, {0, PITCH, 0}};
    ferry_copy_options options = {.size = sizeof options, .route = route};
    assert_ok(ferry_copy_region(to.buffer, from.buffer, &region, &options));
    test_buffer_read(&to, 0, source, size);
    require(memcmp(source, expected, size) == 0);
    free(source);
    free(expected);
    test_buffer_release(&from);
    test_buffer_release(&to);
}

/* The test's environment has PoCL build kernels in which every group takes itself for the first. */
TEST(regions_arrive_although_the_kernel_is_miscompiled)
{
    fixture_need(&machine, FERRY_API_OPENCL, 0);
    FOR_EACH_LOCATION(&machine, place)
    {
        if (place->api != FERRY_API_OPENCL)
            continue;
        check_rows(place, FERRY_ROUTE_LOCAL);
        check_rows(place, FERRY_ROUTE_STAGED);
    }
}

TEST(a_route_that_needs_the_kernel_is_refused)
{
    const location *first = fixture_need(&machine, FERRY_API_OPENCL, 0);
    const location *second = fixture_need(&machine, FERRY_API_OPENCL, 1);
    if (first->opencl != second->opencl)
        skip_test();
    test_buffer to = test_buffer_alloc(second, KIB);
    test_buffer from = test_buffer_alloc(first, KIB);
    ferry_region region = {sizeof region, ROW, 2, 1, {0, PITCH, 0}, {0, PITCH, 0}};
    ferry_copy_options options = {.size = sizeof options, .route = FERRY_ROUTE_MIGRATE};
    assert_refused(ferry_copy_region(to.buffer, from.buffer, &region, &options), FERRY_UNSUPPORTED,
                   "wrongly");
    test_buffer_release(&from);
    test_buffer_release(&to);
}

static int close_machine(void **state __attribute__((unused)))
{
    fixture_close(&machine);
    return 0;
}

static int open_machine(void **state __attribute__((unused)))
{
    fixture_open(&machine, NULL, NULL);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(regions_arrive_although_the_kernel_is_miscompiled),
        cmocka_unit_test(a_route_that_needs_the_kernel_is_refused),
    };
    return cmocka_run_group_tests(tests, open_machine, close_machine);
}
