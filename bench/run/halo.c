/*
 * A two-way halo exchange between two OpenCL contexts: docs/migrating.md's recipe, beside the
 * same exchange written by hand. Usage: halo-bench DEVICE DEVICE, such as `halo-bench opencl:0
 * opencl:1`.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <gpuferry/explain.h>
#include <gpuferry/opencl.h>
#include <gpuferry/prepared.h>

#include "backend/opencl/driver.h"
#include "base/clock.h"
#include "base/stats.h"
#include "base/util.h"
#include "bench/require.h"

#define MAX_HALO (16 * MIB)
enum { ROUNDS = 9, STEPS = 20 };

/* One device's part of the domain. Its buffer holds the edge that it sends, and then its halo. */
typedef struct part {
    cl_command_queue queue;
    cl_mem field;
    void *pageable, *pinned_out, *pinned_in;
    ferry_buffer *wrapped;
} part;

static part parts[2];
static ferry_prepared *prepared;

const char bench_name[] = "halo";

#define CL(call) require(cl.call == CL_SUCCESS, #call)

static void *map_pinned(cl_context context, cl_command_queue queue)
{
    cl_mem memory = cl.CreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, MAX_HALO, NULL, NULL);
    void *data = cl.EnqueueMapBuffer(queue, memory, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                     MAX_HALO, 0, NULL, NULL, NULL);
    require(data, "pinning");
    return data;
}

static void open_part(ferry_context *ferry, const char *name, part *out)
{
    ferry_device *device;
    cl_device_id id;
    FERRY(ferry_device_find(ferry, name, &device));
    FERRY(ferry_device_opencl_handles(device, &id, NULL));
    cl_context context = cl.CreateContext(NULL, 1, &id, NULL, NULL, NULL);
    out->queue = cl.CreateCommandQueue(context, id, 0, NULL);
    out->field = cl.CreateBuffer(context, CL_MEM_READ_WRITE, 2 * MAX_HALO, NULL, NULL);
    out->pageable = malloc(MAX_HALO);
    require(out->queue && out->field && out->pageable, "opening a device");
    out->pinned_out = map_pinned(context, out->queue);
    out->pinned_in = map_pinned(context, out->queue);
    FERRY(ferry_buffer_wrap_opencl(ferry, out->field, out->queue, NULL, &out->wrapped));
}

static void finish_both(void)
{
    for (int i = 0; i < 2; i++)
        CL(Flush(parts[i].queue));
    for (int i = 0; i < 2; i++)
        CL(Finish(parts[i].queue));
}

static void read_edges(void *const to[2], size_t size)
{
    for (int i = 0; i < 2; i++)
        CL(EnqueueReadBuffer(parts[i].queue, parts[i].field, CL_FALSE, 0, size, to[i], 0, NULL,
                             NULL));
    finish_both();
}

static void write_halos(void *const from[2], size_t size)
{
    for (int i = 0; i < 2; i++)
        CL(EnqueueWriteBuffer(parts[i].queue, parts[i].field, CL_FALSE, MAX_HALO, size, from[i], 0,
                              NULL, NULL));
}

static void through_malloc(size_t size)
{
    read_edges((void *[]){parts[0].pageable, parts[1].pageable}, size);
    write_halos((void *[]){parts[1].pageable, parts[0].pageable}, size);
}

/* Each context reads into memory that it has pinned, and the other writes straight from there. */
static void through_pinned(size_t size)
{
    read_edges((void *[]){parts[0].pinned_out, parts[1].pinned_out}, size);
    write_halos((void *[]){parts[1].pinned_out, parts[0].pinned_out}, size);
}

/* Each context touches only memory that it has pinned, and the host copies between the two. */
static void through_pinned_twice(size_t size)
{
    read_edges((void *[]){parts[0].pinned_out, parts[1].pinned_out}, size);
    for (int i = 0; i < 2; i++)
        memcpy(parts[i].pinned_in, parts[!i].pinned_out, size);
    write_halos((void *[]){parts[0].pinned_in, parts[1].pinned_in}, size);
}

static ferry_copy_options order_from(int src)
{
    return (ferry_copy_options){.size = sizeof(ferry_copy_options),
                                .src_stream = ferry_opencl_queue(parts[src].queue),
                                .dst_stream = ferry_opencl_queue(parts[!src].queue)};
}

static void by_recipe(size_t size)
{
    for (int i = 0; i < 2; i++) {
        ferry_copy_options order = order_from(i);
        FERRY(
            ferry_copy_async(parts[!i].wrapped, MAX_HALO, parts[i].wrapped, 0, size, &order, NULL));
    }
}

static void by_prepared_set(size_t size)
{
    (void)size;
    FERRY(ferry_prepared_start(prepared, NULL));
}

static void prepare(ferry_context *ferry, size_t size)
{
    ferry_prepared_release(prepared);
    FERRY(ferry_prepared_create(ferry, &prepared));
    for (int i = 0; i < 2; i++) {
        ferry_copy_options order = order_from(i);
        FERRY(ferry_prepared_add(prepared, parts[!i].wrapped, MAX_HALO, parts[i].wrapped, 0, size,
                                 &order));
    }
    FERRY(ferry_prepared_commit(prepared));
}

static const struct {
    const char *name;
    void (*exchange)(size_t size);
} methods[] = {{"malloc", through_malloc},
               {"pinned", through_pinned},
               {"pinned twice", through_pinned_twice},
               {"recipe", by_recipe},
               {"prepared", by_prepared_set}};

/* Microseconds for one step, with new bytes that are checked afterwards. */
static double time_steps(void (*exchange)(size_t), size_t size)
{
    static unsigned char value;
    unsigned char edges[2];
    for (int i = 0; i < 2; i++) {
        edges[i] = value = value % 255 + 1;
        CL(EnqueueFillBuffer(parts[i].queue, parts[i].field, &edges[i], 1, 0, size, 0, NULL, NULL));
    }
    finish_both();
    int64_t start = clock_ns();
    for (int step = 0; step < STEPS; step++) {
        exchange(size);
        finish_both();
    }
    double each = (double)(clock_ns() - start) / NS_PER_US / STEPS;
    for (int i = 0; i < 2; i++) {
        const unsigned char *halo = parts[i].pageable;
        CL(EnqueueReadBuffer(parts[i].queue, parts[i].field, CL_TRUE, MAX_HALO, size,
                             parts[i].pageable, 0, NULL, NULL));
        require(*halo == edges[!i] && memcmp(halo, halo + 1, size - 1) == 0, "the check");
    }
    return each;
}

static void compare_at(ferry_context *ferry, size_t size)
{
    double times[COUNT_OF(methods)][ROUNDS];
    prepare(ferry, size);
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t m = 0; m < COUNT_OF(methods); m++)
            times[m][round] = time_steps(methods[m].exchange, size);
    }
    printf("%6zu KiB:", size / KIB);
    for (size_t m = 0; m < COUNT_OF(methods); m++)
        printf("  %s %.0f us", methods[m].name, median(times[m], ROUNDS));
    putchar('\n');
}

int main(int argc, char **argv)
{
    ferry_context *ferry;
    if (argc != 3) {
        fputs("Usage: halo-bench DEVICE DEVICE\n", stderr);
        return 2;
    }
    FERRY(ferry_open(NULL, &ferry));
    FERRY(opencl_driver_load());
    for (int i = 0; i < 2; i++)
        open_part(ferry, argv[1 + i], &parts[i]);
    for (int i = 0; i < 2; i++)
        FERRY(ferry_prove(parts[!i].wrapped, parts[i].wrapped, 0));
    for (size_t size = 64 * KIB; size <= MAX_HALO; size *= 4)
        compare_at(ferry, size);
    return 0;
}
