/*
 * An NVML for the stand-in's first four devices. FAKE_NVML is "bridges" (two links join 0 to 1 and
 * 2 to 3), "switch" (18 links each) or unset (it does not start).
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool/topology/nvml_api.h"

#define DECLARE(name, ...) int nvml##name(__VA_ARGS__);
NVML_FUNCTIONS(DECLARE)

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9, DEVICE_COUNT = 4 };

static struct nvmlDevice_st {
    unsigned index;
} devices[DEVICE_COUNT] = {{0}, {1}, {2}, {3}};

static int has_switch;

int nvmlInit_v2(void)
{
    const char *mode = getenv("FAKE_NVML");
    has_switch = mode && strcmp(mode, "switch") == 0;
    return mode ? NVML_OK : DRIVER_NOT_LOADED;
}

int nvmlShutdown(void)
{
    return NVML_OK;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvml_device *device)
{
    unsigned long bus = strncmp(address, "fa4e:", 5) == 0 ? strtoul(address + 5, NULL, 16) : 0;
    if (bus < 1 || bus > DEVICE_COUNT)
        return NOT_FOUND;
    *device = &devices[bus - 1];
    return NVML_OK;
}

int nvmlDeviceGetCudaComputeCapability(nvml_device device, int *major, int *minor)
{
    (void)device;
    *major = has_switch ? 9 : 8;
    *minor = 0;
    return NVML_OK;
}

#define PCIE_QUERY(name, value)                                \
    int nvmlDeviceGet##name(nvml_device device, unsigned *out) \
    {                                                          \
        (void)device;                                          \
        *out = (value);                                        \
        return NVML_OK;                                        \
    }

/* All are idle, and the last has lost half its lanes. */
PCIE_QUERY(CurrPcieLinkGeneration, 1)
PCIE_QUERY(CurrPcieLinkWidth, device->index == 3 ? 8 : 16)
PCIE_QUERY(MaxPcieLinkGeneration, 4)
PCIE_QUERY(MaxPcieLinkWidth, 16)

int nvmlDeviceGetTopologyCommonAncestor(nvml_device one, nvml_device other, int *level)
{
    static const int within_pair[] = {10, 40};
    *level = one->index / 2 == other->index / 2 ? within_pair[one->index / 2] : 50;
    return NVML_OK;
}

int nvmlDeviceGetNvLinkState(nvml_device device, unsigned link, int *state)
{
    (void)device;
    *state = has_switch || link < 2;
    return link < 18 ? NVML_OK : NOT_SUPPORTED;
}

int nvmlDeviceGetNvLinkRemoteDeviceType(nvml_device device, unsigned link, int *type)
{
    (void)device, (void)link;
    *type = has_switch ? NVML_REMOTE_SWITCH : 0;
    return NVML_OK;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(nvml_device device, unsigned link, nvml_pci_info *info)
{
    (void)link;
    snprintf(info->bus_id, sizeof info->bus_id, "0000FA4E:%02X:00.0", (device->index ^ 1) + 1);
    return has_switch ? NOT_SUPPORTED : NVML_OK;
}
