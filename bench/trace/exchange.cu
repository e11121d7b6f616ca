/*
 * A loop of a kernel and a gpuferry copy between two buffers of one GPU. Prints its seconds.
 * Usage: exchange ROUTE KERNEL_MICROSECONDS serial|overlapped
 */
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <gpuferry/cuda.h>

static const size_t COPY_SIZE = 64 << 20;
static const int STEPS = 100;

#define CHECK(call)                                                        \
    do {                                                                   \
        if ((call) != 0) {                                                 \
            fprintf(stderr, "%s failed. %s\n", #call, ferry_last_error()); \
            exit(1);                                                       \
        }                                                                  \
    } while (0)

static __device__ long long nanoseconds()
{
    long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __global__ void work(long long duration)
{
    for (long long start = nanoseconds(); nanoseconds() - start < duration;)
        continue;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("Usage: exchange ROUTE KERNEL_MICROSECONDS serial|overlapped\n", stderr);
        return 2;
    }
    ferry_context *context;
    ferry_device *gpu;
    ferry_buffer *src, *dst;
    ferry_copy_options options = {sizeof options};
    CHECK(ferry_route_find(argv[1], &options.route));
    CHECK(ferry_open(NULL, &context));
    CHECK(ferry_device_find(context, "cuda:0", &gpu));
    CHECK(ferry_buffer_alloc(gpu, COPY_SIZE, NULL, &src));
    CHECK(ferry_buffer_alloc(gpu, COPY_SIZE, NULL, &dst));
    if (options.route != FERRY_ROUTE_LOCAL)
        CHECK(ferry_warmup(gpu, gpu));

    cudaStream_t computing, copying;
    cudaEvent_t copied;
    CHECK(cudaStreamCreateWithFlags(&computing, cudaStreamNonBlocking));
    CHECK(cudaStreamCreateWithFlags(&copying, cudaStreamNonBlocking));
    CHECK(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming));
    if (strcmp(argv[3], "serial") == 0)
        copying = computing;
    options.src_stream = options.dst_stream = ferry_cuda_stream(copying);

    CHECK(ferry_copy(dst, 0, src, 0, COPY_SIZE, &options));
    work<<<1, 1, 0, computing>>>(0);
    CHECK(cudaDeviceSynchronize());
    auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < STEPS; step++) {
        work<<<1, 1, 0, computing>>>(1000 * atoll(argv[2]));
        CHECK(ferry_copy_async(dst, 0, src, 0, COPY_SIZE, &options, NULL));
        CHECK(cudaEventRecord(copied, copying));
        CHECK(cudaStreamWaitEvent(computing, copied));
        CHECK(cudaStreamSynchronize(computing));
    }
    printf("%.6f\n",
           std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    ferry_buffer_release(src);
    ferry_buffer_release(dst);
    CHECK(ferry_close(context));
    return 0;
}
