/* Closing a context while other threads use it, and the memory of a call that failed. */
#include <pthread.h>

#include <gpuferry/comm.h>
#include <gpuferry/region.h>

#include "base/clock.h"
#include "support/fixture.h"

typedef struct copier {
    pthread_t thread;
    ferry_buffer *dst, *src;
    ferry_status last;
} copier;

static void *copy_until_refused(void *argument)
{
    copier *self = argument;
    for (self->last = FERRY_OK; self->last == FERRY_OK;) {
        ferry_request *request;
        self->last = ferry_copy_async(self->dst, 0, self->src, 0, MIB, NULL, &request);
        if (self->last != FERRY_OK)
            break;
        self->last = ferry_request_wait(request, 60000);
        ferry_request_release(request);
    }
    ferry_buffer_release(self->dst);
    ferry_buffer_release(self->src);
    return NULL;
}

TEST(copies_beside_a_close_end_or_are_refused)
{
    for (int64_t round = 0; round < 200; round++) {
        ferry_context *context;
        ferry_device *host;
        copier copiers[2];
        assert_ok(ferry_open(NULL, &context));
        assert_ok(ferry_device_find(context, "host", &host));
        for (copier *each = copiers; each < copiers + COUNT_OF(copiers); each++) {
            assert_ok(ferry_buffer_alloc(host, MIB, NULL, &each->dst));
            assert_ok(ferry_buffer_alloc(host, MIB, NULL, &each->src));
            require(pthread_create(&each->thread, NULL, copy_until_refused, each) == 0);
        }
        clock_sleep(round * NS_PER_US);
        assert_ok(ferry_close(context));
        for (copier *each = copiers; each < copiers + COUNT_OF(copiers); each++)
            require(pthread_join(each->thread, NULL) == 0 && each->last == FERRY_INVALID);
    }
}

static int gather_and_try_closing(void *context, const void *mine, void *all, size_t size)
{
    memcpy(all, mine, size);
    return ferry_close(context) != FERRY_INVALID;
}

TEST(a_communicator_in_the_making_keeps_the_context_open)
{
    ferry_context *context;
    ferry_comm *comm;
    assert_ok(ferry_open(NULL, &context));
    assert_ok(ferry_comm_create(context, 0, 1, gather_and_try_closing, context, NULL, &comm));
    assert_ok(ferry_comm_destroy(comm));
    assert_ok(ferry_close(context));
}

TEST(the_pointers_of_a_refused_copy_are_not_held)
{
    char bytes[8];
    ferry_context *context;
    ferry_region row = {.size = sizeof row, .row_bytes = sizeof bytes, .rows = 1, .slices = 1};
    assert_ok(ferry_open(NULL, &context));
    assert_refused(
        ferry_copy_pointers(context, FERRY_API_HOST, bytes, FERRY_API_HOST, bytes, &row, NULL),
        FERRY_INVALID, "overlap");
    assert_int_equal(usage_of(context).held_pointers, 0);
    assert_ok(ferry_close(context));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_beside_a_close_end_or_are_refused),
        cmocka_unit_test(a_communicator_in_the_making_keeps_the_context_open),
        cmocka_unit_test(the_pointers_of_a_refused_copy_are_not_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
