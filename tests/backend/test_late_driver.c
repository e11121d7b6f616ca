/* A program that has not loaded the CUDA driver, and then does. */
#include <dlfcn.h>

#include "support/fixture.h"

static int searches;

/* The library calls this one instead of the C library's. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): those are reserved. */
void *dlopen(const char *name, int flags)
{
    void *(*real)(const char *, int);
    void *address = dlsym(RTLD_NEXT, "dlopen");
    memcpy(&real, &address, sizeof real);
    searches += name && strstr(name, "libcuda");
    return real(name, flags);
}

static CUdeviceptr allocate_behind_the_librarys_back(void)
{
    CUcontext context;
    CUdeviceptr memory;
    assert_ok(cuda_driver_load());
    assert_driver(cu.Init(0));
    assert_driver(cu.DevicePrimaryCtxRetain(&context, 0));
    assert_driver(cu.CtxSetCurrent(context));
    assert_driver(cu.MemAlloc(&memory, 64));
    return memory;
}

TEST(the_driver_is_looked_for_once_and_still_noticed_later)
{
    char bytes[64] = {0};
    ferry_context *context;
    ferry_buffer *buffer;
    assert_ok(ferry_open(NULL, &context));
    for (int i = 0; i < 100; i++) {
        assert_ok(ferry_buffer_wrap_host(context, bytes, sizeof bytes, NULL, &buffer));
        ferry_buffer_release(buffer);
    }
    assert_int_equal(searches, 1);

    CUdeviceptr memory = allocate_behind_the_librarys_back();
    assert_refused(ferry_buffer_wrap_host(context, (void *)memory, 64, NULL, &buffer),
                   FERRY_INVALID, "CUDA device memory");
    assert_driver(cu.MemFree(memory));
    assert_driver(cu.DevicePrimaryCtxRelease(0));
    assert_ok(ferry_close(context));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_is_looked_for_once_and_still_noticed_later),
    };
    return cmocka_run_group_tests_name("late driver", tests, NULL, NULL);
}
