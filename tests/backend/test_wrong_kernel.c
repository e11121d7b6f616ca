/* An OpenCL driver that runs the library's kernels wrongly. */
#include <gpuferry/region.h>

#include "support/trial.h"

enum { ROW = 24, ROWS = 3000, PITCH = 40 };

static rig machine;

static void check_rows(const site *place, ferry_route route)
{
    size_t size = (size_t)ROWS * PITCH;
    block to = block_alloc(place, size);
    block from = block_alloc(place, size);
    unsigned char *expected = pattern_create(size, 1);
    unsigned char *source = pattern_create(size, 2);
    block_write(&to, 0, expected, size);
    block_write(&from, 0, source, size);
    for (size_t at = 0; at < size; at += PITCH)
        memcpy(expected + at, source + at, ROW);

    ferry_region region = {sizeof region, ROW, ROWS, 1, {0, PITCH, 0}, {0, PITCH, 0}};
    ferry_copy_options options = {.size = sizeof options, .route = route};
    assert_ok(ferry_copy_region(to.buffer, from.buffer, &region, &options));
    block_read(&to, 0, source, size);
    require(memcmp(source, expected, size) == 0);
    free(source);
    free(expected);
    block_release(&from);
    block_release(&to);
}

/* The test's environment has PoCL build kernels in which every group takes itself for the first. */
TEST(regions_arrive_although_the_kernel_is_miscompiled)
{
    rig_need(&machine, FERRY_API_OPENCL, 0);
    FOR_EACH_SITE (&machine, place) {
        if (place->api != FERRY_API_OPENCL)
            continue;
        check_rows(place, FERRY_ROUTE_LOCAL);
        check_rows(place, FERRY_ROUTE_STAGED);
    }
}

TEST(a_route_that_needs_the_kernel_is_refused)
{
    const site *first = rig_need(&machine, FERRY_API_OPENCL, 0);
    const site *second = rig_need(&machine, FERRY_API_OPENCL, 1);
    if (first->opencl != second->opencl)
        skip_test();
    block to = block_alloc(second, KIB);
    block from = block_alloc(first, KIB);
    ferry_region region = {sizeof region, ROW, 2, 1, {0, PITCH, 0}, {0, PITCH, 0}};
    ferry_copy_options options = {.size = sizeof options, .route = FERRY_ROUTE_MIGRATE};
    assert_refused(ferry_copy_region(to.buffer, from.buffer, &region, &options), FERRY_UNSUPPORTED,
                   "wrongly");
    block_release(&from);
    block_release(&to);
}

static int close_machine(void **state __attribute__((unused)))
{
    rig_close(&machine);
    return 0;
}

static int open_machine(void **state __attribute__((unused)))
{
    rig_open(&machine, NULL, NULL);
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
