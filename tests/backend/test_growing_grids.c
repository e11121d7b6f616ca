/* PoCL before 7.0 aborts if a kernel runs on a wider grid than ever while it is also running. */
#include <gpuferry/region.h>

#include "support/range_copy.h"

enum { ROW = 4096, PITCH = ROW + 64, STEP = 8, COPIES = 96, AT_ONCE = 4 };

static ferry_request *start_rows(const test_buffer *to, const test_buffer *from, size_t rows)
{
    ferry_region region = {sizeof region, ROW, rows, 1, {0, PITCH, 0}, {0, PITCH, 0}};
    ferry_request *request;
    assert_ok(ferry_copy_region_async(to->buffer, from->buffer, &region, NULL, &request));
    return request;
}

TEST(ever_larger_regions_are_copied_side_by_side)
{
    static fixture machine;
    fixture_open(&machine, NULL, NULL);
    const location *place = fixture_need(&machine, FERRY_API_OPENCL, 0);
    size_t size = (size_t)COPIES * STEP * PITCH;
    unsigned char *source = pattern_create(size, 1);
    unsigned char *seen = pattern_create(size, 2);
    test_buffer from = test_buffer_alloc(place, size);
    test_buffer_write(&from, 0, source, size);
    test_buffer to[AT_ONCE];
    for (size_t i = 0; i < AT_ONCE; i++)
        to[i] = test_buffer_alloc(place, size);

    for (size_t first = 1; first <= COPIES; first += AT_ONCE) {
        ferry_request *requests[AT_ONCE];
        for (size_t i = 0; i < AT_ONCE; i++)
            requests[i] = start_rows(&to[i], &from, (first + i) * STEP);
        for (size_t i = 0; i < AT_ONCE; i++) {
            assert_ok(ferry_request_wait(requests[i], FERRY_WAIT_FOREVER));
            ferry_request_release(requests[i]);
        }
    }

    test_buffer_read(&to[AT_ONCE - 1], 0, seen, size);
    for (size_t at = 0; at < size; at += PITCH)
        require(memcmp(seen + at, source + at, ROW) == 0);
    for (size_t i = 0; i < AT_ONCE; i++)
        test_buffer_release(&to[i]);
    test_buffer_release(&from);
    free(seen);
    free(source);
    fixture_close(&machine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ever_larger_regions_are_copied_side_by_side),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
