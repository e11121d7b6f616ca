/* A context, and the places in it where a test can put bytes and reach them with the raw driver. */
#ifndef FERRY_TESTS_RIG_H
#define FERRY_TESTS_RIG_H

#include <gpuferry/cuda.h>
#include <gpuferry/opencl.h>

#include "backend/cuda/driver.h"
#include "backend/opencl/driver.h"
#include "support/test.h"

#define MIN_STAGING (512 * KIB)

/* A device, or one kind of host memory. */
typedef struct site {
    char name[48];
    ferry_device *device;
    ferry_api api;
    ferry_buffer_options allocation;
    CUcontext cuda;
    cl_context opencl;
    cl_device_id id;
    cl_command_queue queue;
} site;

typedef struct rig {
    ferry_context *context;
    site sites[48]; /* pageable host memory first */
    size_t count;
} rig;

/*
 * `devices` is a list such as "cuda:0,opencl:1". NULL means FERRY_TEST_DEVICES, or else all. The
 * host is always there: pageable, and pinned for the first device of each API.
 */
void rig_open(rig *opened, const ferry_options *options, const char *devices);
void rig_close(rig *opened);

/* The Nth site of an API. It skips the test if there is none. */
const site *rig_need(const rig *opened, ferry_api api, size_t index);

/* The first site that is not the host, likewise. */
const site *rig_need_device(const rig *opened);

/* Makes a queue for the site's `opencl` and `id`. */
void site_open_queue(site *place);

/* NOLINTBEGIN(bugprone-macro-parentheses): they declare their variables. */
#define FOR_EACH_SITE(opened, each) \
    for (const site *each = (opened)->sites; (each) < (opened)->sites + (opened)->count; (each)++)
#define FOR_EACH_PAIR(opened, dst, src) \
    FOR_EACH_SITE (opened, src)         \
        FOR_EACH_SITE (opened, dst)
#define FOR_EACH_ROUTE(route) \
    for (ferry_route route = FERRY_ROUTE_AUTO; ferry_route_name(route); (route)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The call must give `status`, and a sentence that has `word` in it. */
#define assert_refused(call, status, word) expect_refusal((call), status, word, #call)
void expect_refusal(ferry_status actual, ferry_status expected, const char *word, const char *call);

ferry_usage usage_of(ferry_context *context);

#endif
