/* Fields travel a layer at a time, and rest on the device in the lattice that is not in use. */
#include "fields.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

#define PEAK_SPEED 0.05

/* Functions of one coordinate, tabulated because a box has far more cells than coordinates. */
typedef struct wave {
    double sine, cosine;
    double jet; /* 1 in the middle half of the box and -1 outside it, with thin edges */
} wave;

static wave *tabulate(unsigned size)
{
    wave *waves = allocate(size, sizeof *waves);
    for (unsigned i = 0; i < size; i++) {
        double place = (i + 0.5) / size;
        double sharpness = fmin(80, size / 3.0);
        waves[i] = (wave){sin(2 * M_PI * place), cos(2 * M_PI * place),
                          tanh(sharpness * (0.25 - fabs(place - 0.5)))};
    }
    return waves;
}

/* Sets the density less 1, then the velocities along x, y and z. Both flows conserve volume. */
static void initial_state(const settings *asked, const wave *x, const wave *y, const wave *z,
                          double state[FIELDS])
{
    state[3] = 0;
    if (asked->flow == FLOW_SHEAR) {
        state[0] = 0;
        state[1] = PEAK_SPEED * y->jet;
        state[2] = PEAK_SPEED * 0.05 * (x->cosine + 0.5 * x->sine * z->sine);
        return;
    }
    double longer = asked->size[0] > asked->size[1] ? asked->size[0] : asked->size[1];
    double u = PEAK_SPEED * asked->size[0] / longer;
    double v = PEAK_SPEED * asked->size[1] / longer;
    /* The pressure that balances the vortices: without it they start by making sound. */
    state[0] =
        1.5 * (u * u * (0.5 - x->cosine * x->cosine) + v * v * (0.5 - y->cosine * y->cosine));
    state[1] = -u * x->cosine * y->sine;
    state[2] = v * x->sine * y->cosine;
}

double taylor_green_decay(const settings *asked)
{
    double kx = 2 * M_PI / asked->size[0];
    double ky = 2 * M_PI / asked->size[1];
    return 2 * asked->viscosity * (kx * kx + ky * ky);
}

static void fill_layer(const box *self, wave *const waves[3], unsigned layer, float *fields)
{
    const unsigned axes[] = {stored_axis(self->asked, 0), stored_axis(self->asked, 1),
                             stored_axis(self->asked, 2)};
    const kernel_args *shape = &self->domains[0].args;
    size_t plane = self->plane_bytes / sizeof(float);
    const wave *at[3];
    at[axes[2]] = &waves[axes[2]][layer];
    for (unsigned row = 0; row < shape->rows; row++) {
        at[axes[1]] = &waves[axes[1]][row];
        for (unsigned column = 0; column < shape->columns; column++, fields++) {
            double state[FIELDS];
            at[axes[0]] = &waves[axes[0]][column];
            initial_state(self->asked, at[0], at[1], at[2], state);
            fields[0] = (float)state[0];
            for (unsigned i = 0; i < 3; i++)
                fields[(1 + i) * plane] = (float)state[1 + axes[i]];
        }
    }
}

static ferry_buffer *layer_on_host(const box *self)
{
    ferry_device *host;
    ferry_buffer *buffer;
    check(ferry_device_find(self->context, "host", &host));
    check(ferry_buffer_alloc(host, FIELDS * self->plane_bytes, NULL, &buffer));
    return buffer;
}

/* Always available, and so it starts no proof that would run beside the timed steps. */
static const ferry_copy_options staged = {.size = sizeof staged, .route = FERRY_ROUTE_STAGED};

void fields_start(box *self)
{
    const unsigned *size = self->asked->size;
    wave *waves[] = {tabulate(size[0]), tabulate(size[1]), tabulate(size[2])};
    ferry_buffer *host = layer_on_host(self);
    size_t bytes = ferry_buffer_size(host);
    for (domain *d = self->domains; d < self->domains + self->domain_count; d++) {
        ferry_buffer *spare = d->lattices[!self->current];
        for (unsigned i = 0; i < d->args.layers; i++) {
            fill_layer(self, waves, d->start + i, ferry_buffer_native(host));
            check(ferry_copy(spare, i * bytes, host, 0, bytes, &staged));
        }
        domain_run(d, KERNEL_equilibrate, d->lattices[self->current], spare);
    }
    box_finish(self);
    ferry_buffer_release(host);
    for (unsigned i = 0; i < 3; i++)
        free(waves[i]);
}

static void add_layer(observation *seen, const float *fields, size_t plane)
{
    double energy = 0;
    uint64_t sum = seen->checksum;
    for (size_t i = plane; i < FIELDS * plane; i++)
        energy += 0.5 * fields[i] * fields[i];
    for (size_t i = 0; i < FIELDS * plane; i += 2) {
        uint64_t bits;
        memcpy(&bits, &fields[i], sizeof bits);
        sum = (sum ^ bits) * 0x9e3779b97f4a7c15U;
        sum ^= sum >> 32;
    }
    seen->energy += energy;
    seen->checksum = sum;
}

static void cut_slice(const box *self, unsigned layer, const float *fields, float *slice)
{
    const settings *asked = self->asked;
    size_t plane = self->plane_bytes / sizeof(float);
    unsigned columns = self->domains[0].args.columns;
    for (unsigned cell = 0; cell < plane; cell++) {
        const unsigned stored[] = {cell % columns, cell / columns, layer};
        size_t at[3] = {0};
        float velocity[3] = {0};
        for (unsigned i = 0; i < 3; i++) {
            at[stored_axis(asked, i)] = stored[i];
            velocity[stored_axis(asked, i)] = fields[(1 + i) * plane + cell];
        }
        if (at[2] == asked->size[2] / 2)
            memcpy(&slice[2 * (at[1] * asked->size[0] + at[0])], velocity, 2 * sizeof(float));
    }
}

observation fields_observe(box *self, float *slice)
{
    const unsigned *size = self->asked->size;
    observation seen = {0};
    ferry_buffer *host = layer_on_host(self);
    size_t bytes = ferry_buffer_size(host);
    for (domain *d = self->domains; d < self->domains + self->domain_count; d++) {
        ferry_buffer *spare = d->lattices[!self->current];
        domain_run(d, KERNEL_moments, spare, d->lattices[self->current]);
        d->ops->finish(&d->compute);
        for (unsigned i = 0; i < d->args.layers; i++) {
            check(ferry_copy(host, 0, spare, i * bytes, bytes, &staged));
            add_layer(&seen, ferry_buffer_native(host), self->plane_bytes / sizeof(float));
            if (slice)
                cut_slice(self, d->start + i, ferry_buffer_native(host), slice);
        }
    }
    ferry_buffer_release(host);
    seen.energy /= (double)size[0] * size[1] * size[2];
    return seen;
}
