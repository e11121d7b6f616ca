#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "soak.h"

void soak_fail(const char *what, const char *why)
{
    fflush(stdout);
    fprintf(stderr, "soak: %s: %s\n", what, why);
    _Exit(1); /* other threads are still inside the drivers */
}

void soak_require(ferry_status status, const char *call)
{
    if (status != FERRY_OK)
        soak_fail(call, ferry_last_error());
}

static uint64_t random_word(worker *self)
{
    uint64_t word = self->random_state = self->random_state * 6364136223846793005U + 1;
    return word ^ (word >> 32);
}

size_t random_below(worker *self, size_t limit)
{
    return (size_t)(random_word(self) % limit);
}

static unsigned char *allocate(size_t size)
{
    unsigned char *bytes = malloc(size + sizeof(uint64_t));
    if (!bytes)
        soak_fail("malloc", "out of memory");
    return bytes;
}

mirror mirror_create(worker *self, ferry_device *device, size_t size)
{
    mirror data = {.expected = allocate(size), .size = size};
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = random_word(self);
        memcpy(data.expected + at, &word, sizeof word);
    }
    MUST(ferry_buffer_alloc(device, size, NULL, &data.buffer));
    return data;
}

static void free_on_release(void *bytes)
{
    free(bytes);
}

/* The buffer owns the bytes, so a release that never completes shows as growth. */
static ferry_buffer *host_buffer(worker *self, size_t size)
{
    unsigned char *bytes = allocate(size);
    ferry_buffer_options options = {
        .size = sizeof options, .on_release = free_on_release, .on_release_argument = bytes};
    ferry_buffer *buffer;
    MUST(ferry_buffer_wrap_host(self->context, bytes, size, &options, &buffer));
    return buffer;
}

void mirror_upload(worker *self, const mirror *data)
{
    ferry_buffer *host = host_buffer(self, data->size);
    memcpy(ferry_buffer_native(host), data->expected, data->size);
    MUST(ferry_copy(data->buffer, 0, host, 0, data->size, NULL));
    ferry_buffer_release(host);
}

void mirror_check(worker *self, const mirror *data, const char *what)
{
    ferry_buffer *host = host_buffer(self, data->size);
    MUST(ferry_copy(host, 0, data->buffer, 0, data->size, NULL));
    if (memcmp(ferry_buffer_native(host), data->expected, data->size) != 0) {
        ferry_device_info info = {.size = sizeof info};
        char why[128];
        MUST(ferry_device_describe(ferry_buffer_device(data->buffer), &info));
        snprintf(why, sizeof why, "wrong bytes in a buffer of %zu on %s", data->size, info.name);
        soak_fail(what, why);
    }
    self->bytes += data->size;
    ferry_buffer_release(host);
}

void mirror_release(mirror *data)
{
    ferry_buffer_release(data->buffer);
    free(data->expected);
    *data = (mirror){0};
}
