/* The stand-in must punish the mistakes that other tests rely on it to show. */
#include <semaphore.h>

#include "fake_cuda/state.h"
#include "kernel/kernels.h"
#include "kernel/relay.h"
#include "support/test.h"

enum { DEVICES = 10, SIZE = 4096 };

static CUcontext contexts[DEVICES];
static CUstream streams[2];
static CUdeviceptr memory[2];
static unsigned char *pinned;

static int set_up(void **state __attribute__((unused)))
{
    assert_true(fake_cuda_set_faults(""));
    assert_driver(cuInit(0));
    for (int i = DEVICES - 1; i >= 0; i--) {
        assert_driver(cuDevicePrimaryCtxRetain(&contexts[i], i));
        assert_driver(cuCtxSetCurrent(contexts[i]));
        if (i >= 2)
            continue;
        assert_driver(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING));
        assert_driver(cuMemAlloc_v2(&memory[i], SIZE));
    }
    assert_driver(cuMemHostAlloc((void **)&pinned, SIZE + RELAY_AUX_SIZE, 0));
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    for (int i = 0; i < DEVICES; i++)
        assert_driver(cuDevicePrimaryCtxRelease_v2(i));
    fake_cuda_counters left;
    fake_cuda_read_counters(&left);
    assert_int_equal(left.objects + left.contexts + left.enabled_peers + left.pinned_bytes, 0);
    return 0;
}

static unsigned char byte_of_device_1(size_t offset)
{
    unsigned char byte = 0;
    assert_driver(cuMemcpyDtoHAsync_v2(&byte, memory[1] + offset, 1, streams[1]));
    return byte;
}

static void send_by_peer_copy(unsigned char value)
{
    assert_driver(cuMemsetD8Async(memory[0], value, SIZE, streams[0]));
    assert_driver(
        cuMemcpyPeerAsync(memory[1], contexts[1], memory[0], contexts[0], SIZE, streams[0]));
    assert_driver(cuStreamSynchronize(streams[0]));
}

static unsigned count_wrong_relays(bool wait)
{
    CUevent left = NULL;
    assert_driver(cuEventCreate(&left, CU_EVENT_DISABLE_TIMING));
    unsigned wrong = 0;
    for (unsigned char value = 1; value <= 100; value++) {
        assert_driver(cuMemsetD8Async(memory[0], value, SIZE, streams[0]));
        assert_driver(cuMemcpyDtoHAsync_v2(pinned, memory[0], SIZE, streams[0]));
        assert_driver(cuEventRecord(left, streams[0]));
        if (wait)
            assert_driver(cuStreamWaitEvent(streams[1], left, 0));
        assert_driver(cuMemcpyHtoDAsync_v2(memory[1], pinned, SIZE, streams[1]));
        wrong += byte_of_device_1(0) != value;
    }
    assert_int_equal(cuEventRecord(left, streams[1]), CUDA_ERROR_INVALID_HANDLE);
    return wrong;
}

TEST(a_missing_wait_gives_wrong_bytes)
{
    assert_int_equal(count_wrong_relays(true), 0);
    assert_true(count_wrong_relays(false) > 0);
}

TEST(faults_strike_only_direct_copies)
{
    assert_true(fake_cuda_set_faults("drop:0-1"));
    send_by_peer_copy(1);
    assert_int_equal(byte_of_device_1(0), 1);
    assert_driver(cuCtxEnablePeerAccess(contexts[1], 0));
    send_by_peer_copy(2);
    assert_int_equal(byte_of_device_1(0), 1);
    assert_true(fake_cuda_set_faults("drop:1-0,corrupt:0-1=1K"));
    send_by_peer_copy(3);
    assert_int_equal(byte_of_device_1(1023), 3);
    assert_int_not_equal(byte_of_device_1(1024), 3);
    assert_false(fake_cuda_set_faults("dorp"));
}

TEST(a_device_has_eight_peers)
{
    for (int i = 1; i <= 8; i++)
        assert_driver(cuCtxEnablePeerAccess(contexts[i], 0));
    assert_int_equal(cuCtxEnablePeerAccess(contexts[9], 0), CUDA_ERROR_TOO_MANY_PEERS);
    assert_int_equal(cuCtxEnablePeerAccess(contexts[1], 0), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
}

TEST(copies_are_bounds_checked_and_errors_stick)
{
    assert_int_equal(cuMemcpyHtoDAsync_v2(memory[0] + 1, pinned, SIZE, streams[0]),
                     CUDA_ERROR_INVALID_VALUE);
    assert_true(fake_cuda_set_faults("copy-stream"));
    assert_driver(cuMemcpyHtoDAsync_v2(memory[0], pinned, SIZE, streams[0]));
    assert_int_equal(cuStreamSynchronize(streams[0]), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_driver(cuStreamQuery(streams[1]));
}

static void await_semaphore(void *semaphore)
{
    sem_wait(semaphore);
}

TEST(a_host_function_holds_only_its_stream)
{
    sem_t gate;
    sem_init(&gate, 0, 0);
    assert_driver(cuLaunchHostFunc(NULL, await_semaphore, &gate));
    assert_driver(cuMemsetD8Async(memory[0], 1, SIZE, CU_STREAM_PER_THREAD));
    send_by_peer_copy(2);
    assert_int_equal(cuStreamQuery(CU_STREAM_PER_THREAD), CUDA_ERROR_NOT_READY);
    sem_post(&gate);
    assert_driver(cuStreamSynchronize(CU_STREAM_PER_THREAD));
}

static void launch_relay(int device, kernel_id id, CUdeviceptr dst, CUdeviceptr src)
{
    CUmodule module = NULL;
    CUfunction function = NULL;
    CUdeviceptr flags = (uintptr_t)pinned + SIZE;
    kernel_args args = {.size = SIZE, .word = {[RELAY_TILE_SIZE] = 256, [RELAY_FLAG_BASE] = 1}};
    assert_driver(cuCtxSetCurrent(contexts[device]));
    assert_driver(cuModuleLoadData(&module, kernel_modules[MODULE_RELAY].ptx));
    assert_int_equal(cuModuleGetFunction(&function, module, "absent"), CUDA_ERROR_NOT_FOUND);
    assert_driver(cuModuleGetFunction(&function, module, kernel_table[id].name));
    assert_driver(cuLaunchKernel(function, 4, 1, 1, KERNEL_GROUP_SIZE, 1, 1, 0, streams[device],
                                 (void *[]){&dst, &src, &flags, &args}, NULL));
}

TEST(a_stalled_kernel_resumes)
{
    if (!*kernel_modules[MODULE_RELAY].ptx)
        skip_test();
    assert_driver(cuMemsetD8Async(memory[0], 7, SIZE, streams[0]));
    launch_relay(1, KERNEL_RELAY_READ, memory[1], (uintptr_t)pinned);
    launch_relay(0, KERNEL_RELAY_WRITE, (uintptr_t)pinned, memory[0]);
    assert_int_equal(byte_of_device_1(SIZE - 1), 7);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        CASE(a_missing_wait_gives_wrong_bytes),
        CASE(faults_strike_only_direct_copies),
        CASE(a_device_has_eight_peers),
        CASE(copies_are_bounds_checked_and_errors_stick),
        CASE(a_host_function_holds_only_its_stream),
        CASE(a_stalled_kernel_resumes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
