/* Runs the work in rounds, and between rounds looks at what the process holds. */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "soak.h"

/* The library keeps CUDA scratch for its busiest moment, so the warm-up is busier than the rest. */
enum { WARM_UP_THREADS = 10, THREADS = 4 };
enum { ROUNDS = 12, WARM_UP_ROUNDS = 4, SETTLED_ROUNDS = 3, LAST_ROUNDS = 3 };
enum { RESIDENT_KIB, DESCRIPTORS, THREAD_COUNT, STRAY_ALLOCATIONS, RESOURCES };

#define MIB ((size_t)1 << 20)

typedef struct shift {
    worker *self;
    double until;
} shift;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* All of a folder's entries, or only the links whose target contains `target`. */
static long count_entries(const char *path, const char *target)
{
    DIR *folder = opendir(path);
    if (!folder)
        soak_fail(path, "cannot be read");
    long count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        char link[256] = "";
        if (target && readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1) < 0)
            continue;
        count += entry->d_name[0] != '.' && (!target || strstr(link, target));
    }
    closedir(folder);
    return count;
}

static long resident_kib(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file) || !strchr(line, ' '))
        soak_fail("/proc/self/statm", "cannot be read");
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static void measure(ferry_context *context, long held[RESOURCES])
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    held[RESIDENT_KIB] = resident_kib();
    held[THREAD_COUNT] = count_entries("/proc/self/task", NULL);
    /*
     * The stand-in driver, unlike a real one, has a descriptor for each device allocation. Between
     * rounds those can only be the scratch buffers that the library keeps, and reports.
     */
    long allocations = count_entries("/proc/self/fd", "stand-in device memory");
    ferry_usage usage = {.size = sizeof usage};
    MUST(ferry_context_usage(context, &usage));
    held[DESCRIPTORS] = count_entries("/proc/self/fd", NULL) - allocations;
    held[STRAY_ALLOCATIONS] = allocations - (long)usage.driver_allocations;
}

static void *work(void *argument)
{
    shift *turn = argument;
    worker *self = turn->self;
    do {
        ferry_device *dst = self->devices[random_below(self, self->device_count)];
        ferry_device *src = self->devices[random_below(self, self->device_count)];
        if (random_below(self, 32) == 0)
            soak_collectives(self);
        else
            soak_copy(self, (copy_kind)random_below(self, COPY_KINDS), dst, src);
    } while (now() < turn->until);
    return NULL;
}

static void run_round(worker *workers, size_t count, double seconds)
{
    pthread_t threads[WARM_UP_THREADS];
    shift shifts[WARM_UP_THREADS];
    for (size_t i = 0; i < count; i++) {
        shifts[i] = (shift){&workers[i], now() + seconds};
        if (pthread_create(&threads[i], NULL, work, &shifts[i]) != 0)
            soak_fail("pthread_create", "no thread could be started");
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/*
 * Runs everything once before measuring, so that proofs and kernel compilation do not count as
 * growth.
 */
static void try_everything(worker *self)
{
    for (size_t dst = 0; dst < self->device_count; dst++)
        for (size_t src = 0; src < self->device_count; src++)
            for (copy_kind kind = 0; kind < COPY_KINDS; kind++)
                soak_copy(self, kind, self->devices[dst], self->devices[src]);
    soak_collectives(self);
}

/* Drivers and the heap move by some MiB either way, and in a short run caches are still filling. */
static long resident_slack_kib(double seconds)
{
#ifdef SANITIZED
    (void)seconds;
    return 1L << 30; /* sanitizers hold freed memory back, and look for leaks themselves */
#else
    return (seconds < 300 ? 64L : 16L) * 1024;
#endif
}

static long peak_of(long held[ROUNDS][RESOURCES], size_t what, size_t first, size_t end)
{
    long peak = 0;
    for (size_t round = first; round < end; round++)
        peak = held[round][what] > peak ? held[round][what] : peak;
    return peak;
}

static bool ends_above(long held[ROUNDS][RESOURCES], size_t what, long limit)
{
    for (size_t round = ROUNDS - LAST_ROUNDS; round < ROUNDS; round++) {
        if (held[round][what] <= limit)
            return false;
    }
    return true;
}

/* A resource has grown if it stays above an earlier peak through all of the last rounds. */
static void judge(long held[ROUNDS][RESOURCES], double seconds)
{
    static const char *const names[RESOURCES] = {"resident memory", "descriptors", "threads",
                                                 "device allocations"};
    for (size_t what = 0; what < RESOURCES; what++) {
        long slack = what == RESIDENT_KIB ? resident_slack_kib(seconds) : 0;
        if (ends_above(held, what, peak_of(held, what, 0, WARM_UP_ROUNDS) + slack))
            soak_fail(names[what], "grew after the warm-up");
    }
    /* What the library gives back after the warm-up must not hide a leak. */
    long settled = peak_of(held, RESIDENT_KIB, WARM_UP_ROUNDS, WARM_UP_ROUNDS + SETTLED_ROUNDS);
    if (ends_above(held, RESIDENT_KIB, settled + resident_slack_kib(seconds)))
        soak_fail(names[RESIDENT_KIB], "grew under an even load");
}

static void print_round(size_t round, const worker *workers, const long held[RESOURCES])
{
    unsigned long long copies = 0;
    unsigned long long collectives = 0;
    double bytes = 0;
    for (size_t i = 0; i < WARM_UP_THREADS; i++) {
        copies += workers[i].copies;
        collectives += workers[i].collectives;
        bytes += (double)workers[i].bytes;
    }
    printf("round %2zu: %llu copies, %llu collectives, %.2f GB checked; "
           "%ld KiB resident, %ld descriptors, %ld threads\n",
           round + 1, copies, collectives, bytes * 1e-9, held[RESIDENT_KIB], held[DESCRIPTORS],
           held[THREAD_COUNT]);
    fflush(stdout);
}

/* Those named, or else all. */
static size_t find_devices(ferry_context *context, char **names, size_t count,
                           ferry_device **devices)
{
    bool named = count > 0;
    if (!named)
        MUST(ferry_device_count(context, &count));
    if (count > SOAK_MAX_DEVICES)
        soak_fail("devices", "there are too many: name some");
    for (size_t i = 0; i < count; i++)
        MUST(named ? ferry_device_find(context, names[i], &devices[i])
                   : ferry_device_at(context, i, &devices[i]));
    return count;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    double seconds = argc >= 3 && strcmp(argv[1], "--seconds") == 0 ? strtod(argv[2], &end) : 0;
    if (!end || *end || !(seconds > 0)) {
        fputs("usage: soak --seconds N [DEVICE...]\n", stderr);
        return 2;
    }
    ferry_options options = {.size = sizeof options, .staging_limit = 8 * MIB};
    ferry_context *context;
    ferry_device *devices[SOAK_MAX_DEVICES];
    MUST(ferry_open(&options, &context));
    size_t count = find_devices(context, argv + 3, (size_t)argc - 3, devices);
    worker workers[WARM_UP_THREADS];
    for (size_t i = 0; i < WARM_UP_THREADS; i++)
        workers[i] = (worker){
            .context = context, .devices = devices, .device_count = count, .random_state = i};

    long held[ROUNDS][RESOURCES];
    try_everything(&workers[0]);
    for (size_t round = 0; round < ROUNDS; round++) {
        run_round(workers, round < WARM_UP_ROUNDS ? WARM_UP_THREADS : THREADS, seconds / ROUNDS);
        measure(context, held[round]);
        print_round(round, workers, held[round]);
    }
    judge(held, seconds);
    MUST(ferry_close(context));
    puts("no wrong byte, and no growth");
    return 0;
}
