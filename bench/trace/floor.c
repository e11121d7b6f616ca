/*
 * An injection library that turns parts of CUPTI on and throws their records away: the least that
 * any tracer could cost. FLOOR_PARTS lists the parts, such as "kernels,copies,flush".
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/driver.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "base/util.h"
#include "preload/cupti/cupti.h"

/* NOLINTNEXTLINE(readability-identifier-naming): the driver's name for it. */
int InitializeInjection(void);

/* From cupti_activity.h. */
enum { KIND_SERIAL_KERNEL = 3 };
enum { ATTRIBUTE_ZEROED = 5, ATTRIBUTE_HOST_PINNED = 8, ATTRIBUTE_PER_THREAD = 9 };

static const char *parts;
static size_t buffer_size;

static bool has(const char *part)
{
    return strstr(parts, part) != NULL;
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records)
{
    *buffer = calloc(1, buffer_size);
    *size = *buffer ? buffer_size : 0;
    *most_records = 0;
}

static void drop_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t filled)
{
    (void)context, (void)stream, (void)size, (void)filled;
    free(buffer);
}

static void ignore_call(void *user, uint32_t domain, uint32_t id, const void *call)
{
    (void)user, (void)domain, (void)id, (void)call;
}

static void *keep_flushing(void *unused)
{
    do
        clock_sleep(100 * NS_PER_MS);
    while (cupti.ActivityFlushAll(0) == PTI_SUCCESS);
    return unused;
}

/* The tracer sets no attribute, so its table lacks this function. */
static ferry_status set_attribute(uint32_t attribute, uint8_t value)
{
    void *address;
    Dl_info file;
    memcpy(&address, &cupti.Subscribe, sizeof address);
    void *library = dladdr(address, &file) ? dlopen(file.dli_fname, RTLD_NOW) : NULL;
    address = library ? dlsym(library, "cuptiActivitySetAttribute") : NULL;
    if (!address)
        return fail(FERRY_UNSUPPORTED, "this CUPTI has no attributes");
    uint32_t (*set)(uint32_t, size_t *, void *);
    memcpy(&set, &address, sizeof set);
    return cupti_check(set(attribute, &(size_t){sizeof value}, &value), "setting an attribute");
}

static ferry_status set_attributes(void)
{
    if (has("zeroed"))
        TRY(set_attribute(ATTRIBUTE_ZEROED, 1));
    if (has("pinned"))
        TRY(set_attribute(ATTRIBUTE_HOST_PINNED, 1));
    return has("shared") ? set_attribute(ATTRIBUTE_PER_THREAD, 0) : FERRY_OK;
}

static ferry_status subscribe(void)
{
#define CALL_ID(name, id, handler) id,
    static const uint32_t ids[] = {WATCHED_CALLS(CALL_ID)};
    void *subscriber;
    TRY(cupti_check(cupti.Subscribe(&subscriber, ignore_call, NULL), "cuptiSubscribe"));
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        cupti.EnableCallback(1, subscriber, PTI_CB_DOMAIN_DRIVER_API, ids[i]);
    return FERRY_OK;
}

static ferry_status enable_activities(void)
{
    static const struct {
        const char *part;
        uint32_t kind;
    } kinds[] = {{"kernels", PTI_ACTIVITY_KIND_CONCURRENT_KERNEL},
                 {"serial", KIND_SERIAL_KERNEL},
                 {"copies", PTI_ACTIVITY_KIND_MEMCPY},
                 {"copies", PTI_ACTIVITY_KIND_MEMCPY2},
                 {"copies", PTI_ACTIVITY_KIND_MEMSET}};
    buffer_size = has("large") ? 16 * MIB : 512 * KIB;
    TRY(cupti_check(cupti.ActivityRegisterCallbacks(give_buffer, drop_buffer), "registering"));
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (has(kinds[i].part))
            TRY(cupti_check(cupti.ActivityEnable(kinds[i].kind), "cuptiActivityEnable"));
    }
    return FERRY_OK;
}

static ferry_status start(void)
{
    int driver_version = 0;
    pthread_t flusher;
    TRY(cuda_driver_load());
    cu.DriverGetVersion(&driver_version);
    TRY(cupti_load(driver_version));
    TRY(set_attributes());
    if (has("calls"))
        TRY(subscribe());
    TRY(enable_activities());
    return has("flush") ? thread_start("floor", keep_flushing, NULL, &flusher) : FERRY_OK;
}

/* A part that did not start would look free, so that ends the program. */
int InitializeInjection(void)
{
    if (parts)
        return 1;
    parts = getenv("FLOOR_PARTS");
    if (parts && start() == FERRY_OK)
        return 1;
    fprintf(stderr, "floor: %s\n", parts ? error_text() : "FLOOR_PARTS is not set");
    _Exit(2);
}
