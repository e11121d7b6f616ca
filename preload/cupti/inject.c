/* The injection library's life: the driver loads it within cuInit(), and it flushes until exit. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/cuda/driver.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "preload/cupti/activities.h"
#include "preload/cupti/calls.h"
#include "preload/cupti/cupti.h"
#include "preload/cupti/spool.h"

#define FLUSH_PERIOD (100 * NS_PER_MS)

/* NOLINTNEXTLINE(readability-identifier-naming): the driver's name for it. */
int InitializeInjection(void);

static pid_t owner;
static pthread_t flusher;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake;
static bool stopping;

static void describe_gpu(int ordinal)
{
    CUdevice gpu;
    CUuuid uuid;
    char pci[32];
    char model[128];
    char digits[2 * sizeof uuid + 1];
    if (cu.DeviceGet(&gpu, ordinal) != CUDA_SUCCESS ||
        cu.DeviceGetUuid(&uuid, gpu) != CUDA_SUCCESS ||
        cu.DeviceGetPCIBusId(pci, sizeof pci, gpu) != CUDA_SUCCESS ||
        cu.DeviceGetName(model, sizeof model, gpu) != CUDA_SUCCESS)
        return;
    for (size_t i = 0; i < sizeof uuid; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)uuid.bytes[i]);
    spool_fact("gpu %d %s %s %s", ordinal, pci, digits, model);
}

/* The driver answers only once the cuInit() that loaded this library has returned. */
static void describe_gpus(void)
{
    static bool described;
    int count;
    if (described || cu.DeviceGetCount(&count) != CUDA_SUCCESS)
        return;
    for (int ordinal = 0; ordinal < count; ordinal++)
        describe_gpu(ordinal);
    described = true;
}

static void flush(uint32_t flags)
{
    describe_gpus();
    cupti.ActivityFlushAll(flags);
    spool_flush();
}

static bool rest(void)
{
    int64_t deadline = clock_ns() + FLUSH_PERIOD;
    pthread_mutex_lock(&lock);
    while (!stopping && condition_wait_until(&wake, &lock, deadline))
        continue;
    bool goes_on = !stopping;
    pthread_mutex_unlock(&lock);
    return goes_on;
}

/* CUPTI's own periodic flush hands over full buffers only. */
static void *keep_flushing(void *unused)
{
    (void)unused;
    while (rest())
        flush(0);
    return NULL;
}

static void finish(void)
{
    /* A forked child inherits this handler, but neither the thread nor the use of CUDA. */
    if (getpid() != owner)
        return;
    pthread_mutex_lock(&lock);
    stopping = true;
    pthread_cond_signal(&wake);
    pthread_mutex_unlock(&lock);
    pthread_join(flusher, NULL);
    flush(PTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (calls_host_copies() > activities_host_copies())
        spool_fact("unrecorded %" PRIu64, calls_host_copies() - activities_host_copies());
    spool_fact("finished");
}

static ferry_status start_tracing(void)
{
    int driver_version = 0;
    TRY(cuda_driver_load());
    cu.DriverGetVersion(&driver_version);
    TRY(cupti_load(driver_version));
    TRY(calls_subscribe());
    TRY(activities_start());
    owner = getpid();
    condition_init(&wake);
    TRY(thread_start("gpuferry-trace", keep_flushing, NULL, &flusher));
    return atexit(finish) == 0 ? FERRY_OK : fail(FERRY_NO_MEMORY, "no memory for an exit handler");
}

/* A script that sets NCCL_DEBUG for itself expects the lines on stdout, not in the tool's file. */
static void yield_nccl_log(const char *folder)
{
    const char *level = getenv("NCCL_DEBUG");
    const char *file = getenv("NCCL_DEBUG_FILE");
    if (level && strcmp(level, OWN_NCCL_LEVEL) != 0 && file && strstr(file, folder) == file)
        unsetenv("NCCL_DEBUG_FILE");
}

static void start(void)
{
    const char *folder = getenv(SPOOL_VARIABLE);
    if (!folder || !spool_open(folder))
        return;
    spool_fact("process %ld %s", (long)getpid(), program_invocation_short_name);
    yield_nccl_log(folder);
    if (start_tracing() != FERRY_OK)
        spool_fact("untraced %s", error_text());
}

/* Called by the driver. A failure to start tracing must never stop the traced program. */
int InitializeInjection(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return 1;
}
