/* The stand-in driver must expose the mistakes that other tests rely on it to catch. */
#include <semaphore.h>

#include "fake_cuda/state.h"
#include "kernel/kernels.h"
#include "kernel/zero_copy.h"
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
    assert_driver(cuMemHostAlloc((void **)&pinned, SIZE + ZERO_COPY_AUX_SIZE, 0));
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

static unsigned count_wrong_zero_copies(bool wait)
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
    assert_int_equal(count_wrong_zero_copies(true), 0);
    assert_true(count_wrong_zero_copies(false) > 0);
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

static void launch_zero_copy(int device, kernel_id id, CUdeviceptr dst, CUdeviceptr src)
{
    CUmodule module = NULL;
    CUfunction function = NULL;
    CUdeviceptr flags = (uintptr_t)pinned + SIZE;
    kernel_args args = {.size = SIZE,
                        .word = {[ZERO_COPY_TILE_SIZE] = 256, [ZERO_COPY_FLAG_BASE] = 1}};
    assert_driver(cuCtxSetCurrent(contexts[device]));
    assert_driver(cuModuleLoadData(&module, kernel_modules[MODULE_ZERO_COPY].ptx));
    assert_int_equal(cuModuleGetFunction(&function, module, "absent"), CUDA_ERROR_NOT_FOUND);
    assert_driver(cuModuleGetFunction(&function, module, kernel_table[id].name));
    assert_driver(cuLaunchKernel(function, 4, 1, 1, KERNEL_GROUP_SIZE, 1, 1, 0, streams[device],
                                 (void *[]){&dst, &src, &flags, &args}, NULL));
}

TEST(a_stalled_kernel_resumes)
{
    if (!*kernel_modules[MODULE_ZERO_COPY].ptx)
        skip_test();
    assert_driver(cuMemsetD8Async(memory[0], 7, SIZE, streams[0]));
    launch_zero_copy(1, KERNEL_ZERO_COPY_READ, memory[1], (uintptr_t)pinned);
    launch_zero_copy(0, KERNEL_ZERO_COPY_WRITE, (uintptr_t)pinned, memory[0]);
    assert_int_equal(byte_of_device_1(SIZE - 1), 7);
}

static CUevent follow(int follower, int leader)
{
    CUevent event = NULL;
    assert_driver(cuCtxSetCurrent(contexts[leader]));
    assert_driver(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    assert_driver(cuEventRecord(event, streams[leader]));
    assert_driver(cuStreamWaitEvent(streams[follower], event, 0));
    return event;
}

static CUgraph capture_zero_copy(bool wait)
{
    CUgraph graph = NULL;
    assert_driver(cuStreamBeginCapture_v2(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
    follow(1, 0);
    assert_driver(cuMemcpyDtoHAsync_v2(pinned, memory[0], SIZE, streams[0]));
    if (wait)
        follow(1, 0);
    assert_driver(cuMemcpyHtoDAsync_v2(memory[1], pinned, SIZE, streams[1]));
    follow(0, 1);
    assert_driver(cuStreamEndCapture(streams[0], &graph));
    return graph;
}

static unsigned count_wrong_replays(bool wait)
{
    CUgraph graph = capture_zero_copy(wait);
    CUgraphExec executable = NULL;
    assert_driver(cuGraphInstantiateWithFlags(&executable, graph, 0));
    assert_driver(cuGraphDestroy(graph));
    unsigned wrong = 0;
    for (unsigned char value = 1; value <= 100; value++) {
        assert_driver(cuMemsetD8Async(memory[0], value, SIZE, streams[0]));
        assert_driver(cuGraphLaunch(executable, streams[0]));
        assert_driver(cuStreamSynchronize(streams[0]));
        wrong += byte_of_device_1(0) != value;
    }
    assert_driver(cuGraphExecDestroy(executable));
    return wrong;
}

TEST(a_graph_keeps_its_dependencies_and_no_others)
{
    assert_int_equal(count_wrong_replays(true), 0);
    assert_true(count_wrong_replays(false) > 0);
}

static void begin_capture(void)
{
    assert_driver(cuStreamBeginCapture_v2(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static void assert_invalidates(CUresult actual, CUresult expected)
{
    CUgraph graph = NULL;
    assert_int_equal(actual, expected);
    assert_int_equal(cuStreamEndCapture(streams[0], &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    begin_capture();
}

TEST(mistakes_invalidate_a_capture)
{
    CUevent outside = follow(0, 1);
    CUdeviceptr allocated = 0;
    begin_capture();
    assert_invalidates(cuStreamWaitEvent(streams[0], outside, 0),
                       CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    assert_invalidates(cuEventQuery(follow(1, 0)), CUDA_ERROR_CAPTURED_EVENT);
    assert_invalidates(cuEventQuery(outside), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_invalidates(cuMemAlloc_v2(&allocated, SIZE), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_invalidates(
        cuMemcpyPeerAsync(memory[1], contexts[1], memory[0], contexts[0], SIZE, streams[0]),
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    assert_driver(cuThreadExchangeStreamCaptureMode(&mode));
    assert_driver(cuMemAlloc_v2(&allocated, SIZE));
    assert_driver(cuThreadExchangeStreamCaptureMode(&mode));
    follow(1, 0);
    assert_driver(cuMemcpyDtoDAsync_v2(memory[1], memory[0], SIZE, streams[1]));
    assert_int_equal(cuStreamEndCapture(streams[0], &(CUgraph){NULL}),
                     CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

static void post_semaphore(void *semaphore)
{
    sem_post(semaphore);
}

TEST(a_user_object_outlives_the_last_launch)
{
    static sem_t gate;
    static sem_t destroyed;
    sem_init(&gate, 0, 0);
    sem_init(&destroyed, 0, 0);
    CUgraph graph = capture_zero_copy(true);
    CUuserObject kept = NULL;
    CUgraphExec executable = NULL;
    assert_driver(cuUserObjectCreate(&kept, &destroyed, post_semaphore, 1,
                                     CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    assert_driver(cuGraphRetainUserObject(graph, kept, 1, CU_GRAPH_USER_OBJECT_MOVE));
    assert_driver(cuGraphInstantiateWithFlags(&executable, graph, 0));
    assert_driver(cuLaunchHostFunc(streams[0], await_semaphore, &gate));
    assert_driver(cuGraphLaunch(executable, streams[0]));
    assert_driver(cuGraphExecDestroy(executable));
    assert_driver(cuGraphDestroy(graph));
    for (int i = 0; i < 20; i++)
        byte_of_device_1(0);
    assert_int_not_equal(sem_trywait(&destroyed), 0);
    sem_post(&gate);
    sem_wait(&destroyed);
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
        CASE(a_graph_keeps_its_dependencies_and_no_others),
        CASE(mistakes_invalidate_a_capture),
        CASE(a_user_object_outlives_the_last_launch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
