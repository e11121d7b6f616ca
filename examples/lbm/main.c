#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "check.h"
#include "exchange.h"
#include "fields.h"
#include "picture.h"

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The best of some copies of one lattice to the other, in bytes read and written a second. */
static double memory_bandwidth(const domain *d)
{
    ferry_copy_options local = {.size = sizeof local, .route = FERRY_ROUTE_LOCAL};
    size_t size = ferry_buffer_size(d->lattices[0]);
    double best = 0;
    for (int i = 0; i < 5; i++) {
        double start = now_seconds();
        check(ferry_copy(d->lattices[!(i % 2)], 0, d->lattices[i % 2], 0, size, &local));
        best = fmax(best, 2 * (double)size / (now_seconds() - start));
    }
    return best;
}

static const char *route_of_face(const box *flow, size_t face)
{
    ferry_report report = {.size = sizeof report};
    check(ferry_prepared_report(flow->halos[0], face, &report));
    return ferry_route_name(report.route);
}

static void print_domains(const box *flow)
{
    for (size_t i = 0; i < flow->domain_count; i++) {
        const domain *d = &flow->domains[i];
        ferry_device_info info = {.size = sizeof info};
        check(ferry_device_describe(d->compute.on->device, &info));
        printf("domain %zu: %c %u to %u on %s (%s)", i, "xyz"[flow->asked->axis], d -> start,
               d -> start + d -> args.layers - 1, info.name, info.model);
        if (flow->halos[0])
            printf(", up by %s, down by %s", route_of_face(flow, 2 * i),
                   route_of_face(flow, 2 * i + 1));
        putchar('\n');
    }
    fflush(stdout);
}

/* Gives the seconds that the steps took. */
static double advance(box *flow, const exchange *way, unsigned steps)
{
    double start = now_seconds();
    for (unsigned i = 0; i < steps; i++)
        way->step(flow);
    way->finish(flow);
    return now_seconds() - start;
}

static void print_speed(const settings *asked, double step_seconds, double bandwidth)
{
    double updates = (double)asked->size[0] * asked->size[1] * asked->size[2] / step_seconds;
    double traffic = updates * 2 * POPULATIONS * sizeof(float);
    printf("speed: %.1f million cells a second, %.3f ms a step, %.1f GB/s\n", updates * 1e-6,
           step_seconds * 1e3, traffic * 1e-9);
    if (bandwidth > 0)
        printf("memory: %.1f GB/s in a plain copy, of which the solver reaches %.1f%%\n",
               bandwidth * 1e-9, 100 * traffic / bandwidth);
}

static observation print_result(box *flow)
{
    const settings *asked = flow->asked;
    size_t pixels = (size_t)asked->size[0] * asked->size[1];
    float *slice = asked->picture ? allocate(pixels, 2 * sizeof(float)) : NULL;
    observation end = fields_observe(flow, slice);
    if (!(end.energy < 0.5)) /* nothing on a lattice is faster than a cell a step */
        stop(EXIT_FAULT, "the flow has diverged: raise --viscosity");
    printf("energy: %.9g\nchecksum: %016" PRIx64 "\n", end.energy, end.checksum);
    if (slice)
        picture_write(asked->picture, slice, asked->size[0], asked->size[1]);
    free(slice);
    return end;
}

int main(int argc, char **argv)
{
    settings asked = settings_parse(argc, argv);
    if (asked.picture)
        picture_check_path(asked.picture);
    box flow;
    box_open(&flow, &asked);
    const exchange *way = asked.naive ? &naive_exchange : &prepared_exchange;
    double bandwidth = 0;
    if (flow.domain_count == 1) {
        way = &no_exchange;
        bandwidth = memory_bandwidth(flow.domains);
    }
    fields_start(&flow);
    way->open(&flow);
    print_domains(&flow);

    /* The first steps warm the devices, and let the stresses grow from their start at zero. */
    unsigned timed = asked.steps - asked.steps / 8;
    advance(&flow, way, asked.steps - timed);
    bool decays = asked.flow == FLOW_TAYLOR_GREEN;
    double early_energy = decays ? fields_observe(&flow, NULL).energy : 0;
    print_speed(&asked, advance(&flow, way, timed) / timed, bandwidth);
    observation end = print_result(&flow);
    if (decays)
        printf("decay: %.6g a step, analytic %.6g\n", log(early_energy / end.energy) / timed,
               taylor_green_decay(&asked));
    way->close(&flow);
    box_close(&flow);
    return 0;
}
