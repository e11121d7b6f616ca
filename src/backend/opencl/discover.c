/* Listing OpenCL devices across platforms. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/opencl/internal.h"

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

/* A malloc'ed string, or NULL. */
static char *ask_text(cl_device_id id, cl_device_info what)
{
    size_t size = 0;
    if (cl.GetDeviceInfo(id, what, 0, NULL, &size) != CL_SUCCESS)
        return NULL;
    char *text = calloc(size + 1, 1);
    if (text)
        ask(id, what, text, size);
    return text;
}

bool opencl_has_extension(cl_device_id id, const char *name)
{
    char *list = ask_text(id, CL_DEVICE_EXTENSIONS);
    char *rest = NULL;
    const char *word = list ? strtok_r(list, " ", &rest) : NULL;
    while (word && strcmp(word, name) != 0)
        word = strtok_r(NULL, " ", &rest);
    bool found = word != NULL;
    free(list);
    return found;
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

static void describe_pci(cl_device_id id, device *out)
{
    cl_uint address[4] = {0}; /* domain, bus, device, function */
    unsigned char amd[24];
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
    } else if (opencl_has_extension(id, "cl_amd_device_attribute_query") &&
               ask(id, DEVICE_TOPOLOGY_AMD, amd, sizeof amd)) {
        for (int i = 1; i < 4; i++)
            address[i] = amd[20 + i];
    } else {
        return;
    }
    snprintf(out->pci, sizeof out->pci, "%04x:%02x:%02x.%x", address[0], address[1], address[2],
             address[3]);
}

/* Every object of an installable driver starts with a pointer to the driver's functions. */
static const char *driver_library(cl_platform_id platform)
{
    enum { GET_PLATFORM_INFO = 1 };
    void *const *functions = *(void *const *const *)platform;
    Dl_info info;
    return dladdr(functions[GET_PLATFORM_INFO], &info) ? info.dli_fname : NULL;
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
    char *model = ask_text(id, CL_DEVICE_NAME);
    char *version = ask_text(id, CL_DRIVER_VERSION);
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
    describe_pci(id, out);
}

static ferry_status list_devices(device *list, size_t *count)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    if (cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS ||
        platform_count == 0)
        return fail(FERRY_NOT_FOUND,
                    "the OpenCL loader finds no driver: /etc/OpenCL/vendors names none that loads");
    for (size_t p = 0; p < min_size(platform_count, MAX_PLATFORMS) && *count < MAX_DEVICES; p++) {
        cl_device_id ids[MAX_DEVICES];
        cl_uint found = 0;
        char extensions[8192] = "";
        cl.GetPlatformInfo(platforms[p], CL_PLATFORM_EXTENSIONS, sizeof extensions - 1, extensions,
                           NULL);
        if (cl.GetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &found) !=
            CL_SUCCESS)
            continue;
        for (size_t d = 0; d < found && *count < MAX_DEVICES; d++) {
            device *next = &list[(*count)++];
            describe(platforms[p], ids[d], next);
            next->index_in_driver = (uint32_t)d;
            if (strstr(extensions, "cl_khr_icd"))
                next->library = driver_library(platforms[p]);
        }
    }
    return *count ? FERRY_OK : fail(FERRY_NOT_FOUND, "no OpenCL platform has a device");
}

ferry_status opencl_discover(device **devices, size_t *count)
{
    /* Some platforms set their devices up on the first query, without a lock. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    TRY(opencl_driver_load());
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
