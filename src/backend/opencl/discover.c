/* Listing OpenCL devices across platforms. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/opencl/amd_domain.h"
#include "backend/opencl/internal.h"
#include "base/fork.h"

/* From cl_khr_device_uuid, cl_khr_pci_bus_info and the vendors' attribute extensions. */
enum {
    DEVICE_UUID = 0x106A,
    DEVICE_PCI_BUS_INFO = 0x410F,
    DEVICE_PCI_BUS_NV = 0x4008,
    DEVICE_PCI_SLOT_NV = 0x4009,
    DEVICE_PCI_DOMAIN_NV = 0x400A,
    DEVICE_TOPOLOGY_AMD = 0x4037,
};
enum { MAX_PLATFORMS = 32, MAX_DEVICES = 256 };

static bool ask(cl_device_id id, cl_device_info what, void *answer, size_t size)
{
    return cl.GetDeviceInfo(id, what, size, answer, NULL) == CL_SUCCESS;
}

void *opencl_root_device(void *id)
{
    for (;;) {
        cl_device_id parent = NULL;
        if (!ask(id, CL_DEVICE_PARENT_DEVICE, &parent, sizeof(cl_device_id)) || !parent ||
            parent == id)
            return id;
        id = parent;
    }
}

static bool ask_amd_location(cl_device_id id, unsigned char location[3])
{
    unsigned char topology[24];
    if (!ask(id, DEVICE_TOPOLOGY_AMD, topology, sizeof topology))
        return false;
    memcpy(location, topology + sizeof topology - 3, 3);
    return true;
}

/* `ids` are all the devices of its platform. */
static bool find_amd_address(cl_device_id id, const cl_device_id *ids, size_t count,
                             cl_uint address[4])
{
    unsigned char own[3];
    if (!ask_amd_location(id, own))
        return false;
    amd_location where = {own[0], own[1], own[2],
                          .reordered =
                              getenv("ROCR_VISIBLE_DEVICES") || getenv("GPU_DEVICE_ORDINAL")};
    for (size_t i = 0; i < count; i++) {
        unsigned char other[3];
        if (ids[i] == id)
            where.twin_index = where.twin_count;
        where.twin_count += ask_amd_location(ids[i], other) && memcmp(own, other, sizeof own) == 0;
    }
    for (size_t i = 0; i < sizeof own; i++)
        address[i + 1] = own[i];
    return amd_find_domain("/sys", &where, &address[0]);
}

static void describe_pci(cl_device_id id, const cl_device_id *ids, size_t count, device *out)
{
    cl_uint address[4] = {0}; /* domain, bus, device, function */
    if (opencl_has_extension(id, "cl_khr_pci_bus_info")) {
        if (!ask(id, DEVICE_PCI_BUS_INFO, address, sizeof address))
            return;
    } else if (opencl_has_extension(id, "cl_nv_device_attribute_query")) {
        cl_uint slot = 0;
        if (!ask(id, DEVICE_PCI_BUS_NV, &address[1], sizeof *address))
            return;
        ask(id, DEVICE_PCI_DOMAIN_NV, &address[0], sizeof *address);
        ask(id, DEVICE_PCI_SLOT_NV, &slot, sizeof slot);
        address[2] = slot >> 3;
        address[3] = slot & 7;
    } else if (!opencl_has_extension(id, "cl_amd_device_attribute_query") ||
               !find_amd_address(id, ids, count, address)) {
        return;
    }
    snprintf(out->pci, sizeof out->pci, "%04x:%02x:%02x.%x", address[0], address[1], address[2],
             address[3]);
}

enum {
    ENTRY_GET_PLATFORM_INFO = 1,
    ENTRY_GET_CONTEXT_INFO = 8,
    ENTRY_READ_BUFFER_RECT = 86,
    ENTRY_WRITE_BUFFER_RECT = 87
};

/* Every object of an installable driver starts with a pointer to the driver's functions. */
static void *driver_entry(const void *object, size_t index)
{
    return (*(void *const *const *)object)[index];
}

static bool is_installable(cl_platform_id platform)
{
    char extensions[8192] = "";
    cl.GetPlatformInfo(platform, CL_PLATFORM_EXTENSIONS, sizeof extensions - 1, extensions, NULL);
    return strstr(extensions, "cl_khr_icd") != NULL;
}

static const char *driver_library(cl_platform_id platform)
{
    Dl_info info;
    return is_installable(platform) &&
                   dladdr(driver_entry(platform, ENTRY_GET_PLATFORM_INFO), &info)
               ? info.dli_fname
               : NULL;
}

/* The loader calls an entry without looking whether the driver has filled it in. */
static bool has_entry(const device *on, size_t index)
{
    return !on->library || driver_entry(on->native, index);
}

bool opencl_has_rectangles(const device *on)
{
    return has_entry(on, ENTRY_READ_BUFFER_RECT) && has_entry(on, ENTRY_WRITE_BUFFER_RECT);
}

bool opencl_context_has_one_device(const device *on, cl_context context)
{
    if (!on->shares_context)
        return true;
    if (!has_entry(on, ENTRY_GET_CONTEXT_INFO))
        return false;
    cl_uint count = 0;
    cl.GetContextInfo(context, CL_CONTEXT_NUM_DEVICES, sizeof count, &count, NULL);
    return count == 1;
}

/* A driver's threads do not survive fork(), so the child's commands would wait for ever. */
static ferry_status refuse_after_fork(void)
{
    return fail(FERRY_FORKED, "OpenCL was in use before this process was forked, and its drivers "
                              "do not survive that: fork first, or start a new program");
}

/* The Khronos loader cuts OCL_ICD_FILENAMES at its first colon, so children inherit one entry. */
void opencl_expect_driver(const char *library)
{
    const char *before = getenv("OCL_ICD_FILENAMES");
    char *list;
    if (before && asprintf(&list, "%s:%s", before, library) >= 0) {
        setenv("OCL_ICD_FILENAMES", list, 1);
        free(list);
    }
}

static void describe(cl_platform_id platform, cl_device_id id, device *out)
{
    char platform_name[96] = "";
    cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name - 1, platform_name, NULL);
    char *model = opencl_device_text(id, CL_DEVICE_NAME);
    char *version = opencl_device_text(id, CL_DRIVER_VERSION);
    snprintf(out->model, sizeof out->model, "%s", model ? model : "");
    snprintf(out->driver, sizeof out->driver, "%s %s", platform_name, version ? version : "");
    free(model);
    free(version);

    cl_device_type type = 0;
    cl_ulong memory = 0;
    ask(id, CL_DEVICE_TYPE, &type, sizeof type);
    ask(id, CL_DEVICE_GLOBAL_MEM_SIZE, &memory, sizeof memory);
    out->kind = type & CL_DEVICE_TYPE_CPU   ? FERRY_DEVICE_CPU
                : type & CL_DEVICE_TYPE_GPU ? FERRY_DEVICE_GPU
                                            : FERRY_DEVICE_OTHER;
    out->memory_bytes = memory;
    out->native = id;
    out->context_group = platform;

    unsigned char uuid[16];
    if (opencl_has_extension(id, "cl_khr_device_uuid") && ask(id, DEVICE_UUID, uuid, sizeof uuid))
        device_set_uuid(out, uuid);
}

static ferry_status list_devices(device *list, size_t *count)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS ||
        platform_count == 0)
        return fail(FERRY_NOT_FOUND,
                    "the OpenCL loader finds no driver: /etc/OpenCL/vendors names none that loads");
    size_t listed = min_size(platform_count, MAX_PLATFORMS);
    for (size_t p = 0; p < listed; p++) { /* the application itself may have started a driver */
        if (is_installable(platforms[p]) &&
            fork_inherited(driver_entry(platforms[p], ENTRY_GET_PLATFORM_INFO)))
            return refuse_after_fork();
    }
    for (size_t p = 0; p < listed && *count < MAX_DEVICES; p++) {
        cl_device_id ids[MAX_DEVICES];
        cl_uint found = 0;
        if (cl.GetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &found) !=
            CL_SUCCESS)
            continue;
        for (size_t d = 0; d < found && *count < MAX_DEVICES; d++) {
            device *next = &list[(*count)++];
            describe(platforms[p], ids[d], next);
            next->index_in_driver = (uint32_t)d;
            describe_pci(ids[d], ids, min_size(found, MAX_DEVICES), next);
            next->shares_context = found > 1;
            next->library = driver_library(platforms[p]);
        }
    }
    return *count ? FERRY_OK : fail(FERRY_NOT_FOUND, "no OpenCL platform has a device");
}

ferry_status opencl_discover(device **devices, size_t *count)
{
    /* Some platforms set their devices up on the first query, without a lock. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic pid_t first_user;

    TRY(opencl_driver_load());
    pid_t user = 0;
    if (!atomic_compare_exchange_strong(&first_user, &user, getpid()) && user != getpid())
        return refuse_after_fork();
    device *list = calloc(MAX_DEVICES, sizeof *list);
    if (!list)
        return fail(FERRY_NO_MEMORY, "no memory for the list of OpenCL devices");
    size_t found = 0;
    pthread_mutex_lock(&lock);
    ferry_status status = list_devices(list, &found);
    pthread_mutex_unlock(&lock);
    if (status != FERRY_OK) {
        free(list);
        return status;
    }
    *devices = list;
    *count = found;
    return FERRY_OK;
}
