#include "support/range_copy.h"

#include <stdatomic.h>
#include <stdio.h>

enum { GUARD = 256 };

/* The destination range with its guard bytes, as it must be afterwards. */
typedef struct window {
    size_t offset, lead, size;
    unsigned char *bytes;
} window;

static window window_create(const range_copy *attempt)
{
    size_t lead = min_size(GUARD, attempt->dst_offset);
    size_t trail = min_size(GUARD, attempt->dst->size - attempt->dst_offset - attempt->size);
    size_t size = lead + attempt->size + trail;
    return (window){attempt->dst_offset - lead, lead, size, pattern_create(size, attempt->seed)};
}

void range_copy_prepare(range_copy *attempt)
{
    static atomic_uint_fast64_t trials;
    attempt->seed = 1000 + atomic_fetch_add_explicit(&trials, 1, memory_order_relaxed);
    window expected = window_create(attempt);
    unsigned char *payload = expected.bytes + expected.lead;
    test_buffer_write(attempt->src, attempt->src_offset, payload, attempt->size);
    if (attempt->size) {
        /*
         * Poison so that the first and last bytes surely differ from the source, and missing either
         * one shows.
         */
        unsigned char first = payload[0];
        unsigned char last = payload[attempt->size - 1];
        memset(payload, ~first, attempt->size);
        payload[attempt->size - 1] = ~last;
    }
    test_buffer_write(attempt->dst, expected.offset, expected.bytes, expected.size);
    free(expected.bytes);
}

ferry_copy_options range_copy_options(const range_copy *attempt)
{
    return (ferry_copy_options){.size = sizeof(ferry_copy_options),
                                .route = attempt->route,
                                .chunk_size = attempt->chunk_size};
}

ferry_status range_copy_copy(range_copy *attempt)
{
    ferry_copy_options options = range_copy_options(attempt);
    attempt->report = (ferry_report){.size = sizeof attempt->report};
    options.report = &attempt->report;
    return ferry_copy(attempt->dst->buffer, attempt->dst_offset, attempt->src->buffer,
                      attempt->src_offset, attempt->size, &options);
}

ferry_status range_copy_start(const range_copy *attempt, ferry_request **request)
{
    ferry_copy_options options = range_copy_options(attempt);
    return ferry_copy_async(attempt->dst->buffer, attempt->dst_offset, attempt->src->buffer,
                            attempt->src_offset, attempt->size, &options, request);
}

static bool complain(const range_copy *attempt, const char *problem)
{
    fprintf(stderr, "%zu bytes from %s at %zu to %s at %zu, route %s, chunk size %zu: %s\n",
            attempt->size, attempt->src->place->name, attempt->src_offset,
            attempt->dst->place->name, attempt->dst_offset, ferry_route_name(attempt->route),
            attempt->chunk_size, problem);
    return false;
}

static bool range_holds(const range_copy *attempt, const test_buffer *side, size_t offset,
                        const unsigned char *expected, size_t size)
{
    unsigned char *actual = calloc(1, size + 1);
    if (!actual)
        abort();
    test_buffer_read(side, offset, actual, size);
    bool equal = memcmp(actual, expected, size) == 0;
    if (!equal) {
        size_t at = 0;
        while (actual[at] == expected[at])
            at++;
        char problem[80];
        snprintf(problem, sizeof problem, "byte %zu of the %s is wrong", offset + at,
                 side == attempt->dst ? "destination" : "source");
        complain(attempt, problem);
    }
    free(actual);
    return equal;
}

bool range_copy_arrived(const range_copy *attempt)
{
    window expected = window_create(attempt);
    bool right = range_holds(attempt, attempt->dst, expected.offset, expected.bytes, expected.size);
    free(expected.bytes);
    return right;
}

bool range_copy_source_intact(const range_copy *attempt)
{
    window expected = window_create(attempt);
    bool right = range_holds(attempt, attempt->src, attempt->src_offset,
                             expected.bytes + expected.lead, attempt->size);
    free(expected.bytes);
    return right;
}

bool range_copy_succeeded(const range_copy *attempt, ferry_status status)
{
    return status == FERRY_OK ? range_copy_arrived(attempt) : complain(attempt, ferry_last_error());
}

bool range_copy_passes(range_copy *attempt)
{
    range_copy_prepare(attempt);
    ferry_status status = range_copy_copy(attempt);
    ferry_route route = attempt->route;
    if (status == FERRY_UNSUPPORTED && route != FERRY_ROUTE_AUTO && route != FERRY_ROUTE_STAGED)
        return true;
    if (!range_copy_succeeded(attempt, status) || !range_copy_source_intact(attempt))
        return false;
    const ferry_report *report = &attempt->report;
    bool route_reported = route ? report->route == route : report->route != FERRY_ROUTE_AUTO;
    return (route_reported && report->bytes == attempt->size) ||
           complain(attempt, "the report is wrong");
}

ferry_route check_copy(const location *dst, const location *src, size_t size, ferry_route route)
{
    test_buffer to = test_buffer_alloc(dst, size + KIB);
    test_buffer from = test_buffer_alloc(src, size + KIB);
    range_copy attempt = {&to, &from, 259, 17, size, .route = route};
    require(range_copy_passes(&attempt));
    test_buffer_release(&from);
    test_buffer_release(&to);
    return attempt.report.route;
}
