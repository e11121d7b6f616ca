/* Prints the microseconds of CPU time that launching an empty kernel takes, as a median. */
#include <algorithm>
#include <chrono>
#include <cstdio>

constexpr int ROUNDS = 101;
constexpr int LAUNCHES = 200; /* few enough that the driver's queue never fills */

__global__ void nothing() {}

int main()
{
    double microseconds[ROUNDS];
    for (double &each : microseconds) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < LAUNCHES; i++)
            nothing<<<1, 32>>>();
        std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
        each = taken.count() / LAUNCHES;
        cudaDeviceSynchronize();
        if (cudaError_t error = cudaGetLastError()) {
            std::fprintf(stderr, "launch: %s\n", cudaGetErrorString(error));
            return 1;
        }
    }
    std::sort(microseconds, microseconds + ROUNDS);
    std::printf("%.3f\n", microseconds[ROUNDS / 2]);
    return 0;
}
