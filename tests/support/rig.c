#include "support/rig.h"

#include <stdio.h>

static site *add_site(rig *opened, ferry_device *device)
{
    ferry_device_info info = {.size = sizeof info};
    assert_ok(ferry_device_describe(device, &info));
    require(opened->count < COUNT_OF(opened->sites));
    site *added = &opened->sites[opened->count++];
    *added = (site){.device = device, .api = info.api, .allocation.size = sizeof added->allocation};
    snprintf(added->name, sizeof added->name, "%s", info.name);
    if (info.api == FERRY_API_CUDA) {
        require(cuda_driver_load() == FERRY_OK);
        assert_ok(ferry_device_cuda_context(device, &added->cuda));
    } else if (info.api == FERRY_API_OPENCL) {
        require(opencl_driver_load() == FERRY_OK);
        assert_ok(ferry_device_opencl_handles(device, &added->id, &added->opencl));
        site_open_queue(added);
    }
    return added;
}

void site_open_queue(site *place)
{
    cl_int error = CL_SUCCESS;
    place->queue = cl.CreateCommandQueue(place->opencl, place->id, 0, &error);
    assert_driver(error);
}

static void add_named(rig *opened, const char *devices)
{
    char names[512];
    snprintf(names, sizeof names, "%s", devices);
    char *rest = NULL;
    for (char *name = strtok_r(names, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        ferry_device *device = NULL;
        assert_ok(ferry_device_find(opened->context, name, &device));
        if (!opened->count || device != opened->sites[0].device)
            add_site(opened, device);
    }
}

static void add_all_but_host(rig *opened)
{
    size_t count = 0;
    assert_ok(ferry_device_count(opened->context, &count));
    for (size_t i = 1; i < count; i++) {
        ferry_device *device = NULL;
        assert_ok(ferry_device_at(opened->context, i, &device));
        add_site(opened, device);
    }
}

static const site *find_site(const rig *opened, ferry_api api, size_t index)
{
    FOR_EACH_SITE (opened, each)
        if (each->api == api && index-- == 0)
            return each;
    return NULL;
}

static void add_pinned(rig *opened, ferry_api api)
{
    const site *owner = find_site(opened, api, 0);
    if (!owner)
        return;
    site *added = add_site(opened, opened->sites[0].device);
    added->allocation.pinned_for = owner->device;
    char name[sizeof added->name];
    snprintf(name, sizeof name, "host pinned for %s", owner->name);
    memcpy(added->name, name, sizeof name);
}

void rig_open(rig *opened, const ferry_options *options, const char *devices)
{
    opened->count = 0;
    assert_ok(ferry_open(options, &opened->context));
    add_named(opened, "host");
    devices = devices ? devices : getenv("FERRY_TEST_DEVICES");
    if (devices)
        add_named(opened, devices);
    else
        add_all_but_host(opened);
    add_pinned(opened, FERRY_API_CUDA);
    add_pinned(opened, FERRY_API_OPENCL);
}

void rig_close(rig *opened)
{
    FOR_EACH_SITE (opened, each)
        if (each->queue)
            assert_driver(cl.ReleaseCommandQueue(each->queue));
    opened->count = 0;
    assert_ok(ferry_close(opened->context));
    opened->context = NULL;
}

const site *rig_need(const rig *opened, ferry_api api, size_t index)
{
    const site *found = find_site(opened, api, index);
    if (!found)
        skip_test();
    return found;
}

const site *rig_need_device(const rig *opened)
{
    const site *gpu = find_site(opened, FERRY_API_CUDA, 0);
    return gpu ? gpu : rig_need(opened, FERRY_API_OPENCL, 0);
}

void expect_refusal(ferry_status actual, ferry_status expected, const char *word, const char *call)
{
    char sentence[1024];
    snprintf(sentence, sizeof sentence, "%s", ferry_last_error());
    if (actual != expected || !*sentence || !strcasestr(sentence, word))
        fail_test("%s gave %s, \"%s\"; expected %s, naming \"%s\"", call, ferry_status_name(actual),
                  sentence, ferry_status_name(expected), word);
}

ferry_usage usage_of(ferry_context *context)
{
    ferry_usage usage = {.size = sizeof usage};
    assert_ok(ferry_context_usage(context, &usage));
    return usage;
}
