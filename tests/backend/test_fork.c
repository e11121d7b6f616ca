/* A child that opens a context of its own works or is refused, and never hangs. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gpuferry/region.h>

#include "support/fixture.h"

enum { REFUSED_AS_FORKED = 100, NO_SUCH_DEVICE = 101 };

/* In a child, where cmocka's assertions must not be used. */
static int copy_to(const char *name)
{
    static char bytes[64];
    ferry_options options = {.size = sizeof options, .host_threads = 1};
    ferry_context *context;
    ferry_device *device;
    ferry_buffer *src;
    ferry_buffer *dst;
    if (ferry_open(&options, &context) != FERRY_OK)
        return 1;
    if (ferry_device_find(context, name, &device) != FERRY_OK)
        return strstr(ferry_last_error(), "forked") ? REFUSED_AS_FORKED : NO_SUCH_DEVICE;
    return ferry_buffer_wrap_host(context, bytes, sizeof bytes, NULL, &src) ||
           ferry_buffer_alloc(device, sizeof bytes, NULL, &dst) ||
           ferry_copy(dst, 0, src, 0, sizeof bytes, NULL);
}

static int in_child(int (*work)(const char *name), const char *name)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(work(name));
    }
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 255;
}

static int copy_and_fork(const char *name)
{
    return copy_to(name) ? 1 : in_child(copy_to, name);
}

static int list_devices_and_fork(const char *name)
{
    cl_platform_id platform;
    cl_uint count;
    if (opencl_driver_load() || cl.GetPlatformIDs(1, &platform, NULL) ||
        cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &count))
        return 1;
    return in_child(copy_to, name);
}

static int open_loader_and_fork(const char *name)
{
    return dlopen("libOpenCL.so.1", RTLD_NOW) ? in_child(copy_to, name) : 1;
}

TEST(opencl_is_refused_only_where_the_parent_had_started_it)
{
    if (in_child(copy_to, "opencl:0") == NO_SUCH_DEVICE)
        skip_test();
    assert_int_equal(in_child(open_loader_and_fork, "opencl:0"), 0);
    assert_int_equal(in_child(copy_and_fork, "opencl:0"), REFUSED_AS_FORKED);
    assert_int_equal(in_child(list_devices_and_fork, "opencl:0"), REFUSED_AS_FORKED);
}

/* A sanitizer's own allocator may be locked at the fork. */
#ifndef SANITIZED
static atomic_bool stopping;

static void *copy_until_stopped(void *context)
{
    char bytes[2][8] = {0};
    ferry_region row = {.size = sizeof row, .row_bytes = 8, .rows = 1, .slices = 1};
    while (!stopping && ferry_copy_pointers(context, FERRY_API_HOST, bytes[0], FERRY_API_HOST,
                                            bytes[1], &row, NULL) == FERRY_OK) {
    }
    return stopping ? NULL : context;
}

TEST(a_child_forked_beside_copying_threads_can_copy)
{
    ferry_context *context;
    pthread_t threads[3];
    assert_ok(ferry_open(NULL, &context));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        require(pthread_create(&threads[i], NULL, copy_until_stopped, context) == 0);
    int status = 0;
    for (int round = 0; round < 400 && status == 0; round++)
        status = in_child(copy_to, "host");
    stopping = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *failed;
        require(pthread_join(threads[i], &failed) == 0 && !failed);
    }
    assert_int_equal(status, 0);
    assert_ok(ferry_close(context));
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opencl_is_refused_only_where_the_parent_had_started_it),
#ifndef SANITIZED
        cmocka_unit_test(a_child_forked_beside_copying_threads_can_copy),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
