/* The part of NVML's interface that discovery uses, so that building needs no nvml.h. */
#ifndef FERRY_TOOL_TOPOLOGY_NVML_API_H
#define FERRY_TOOL_TOPOLOGY_NVML_API_H

typedef struct nvmlDevice_st *nvml_device;

typedef struct nvml_pci_info {
    char legacy_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
} nvml_pci_info;

enum { NVML_OK = 0, NVML_LINK_ACTIVE = 1, NVML_REMOTE_CPU = 1, NVML_REMOTE_SWITCH = 2 };

/* nvmlGpuTopologyLevel_t counts in tens: one board, one switch, ..., the system. */
enum { NVML_LEVEL_STEP = 10 };

/* Each returns an nvmlReturn_t. */
#define NVML_FUNCTIONS(X)                                               \
    X(Init_v2, void)                                                    \
    X(Shutdown, void)                                                   \
    X(DeviceGetHandleByPciBusId_v2, const char *, nvml_device *)        \
    X(DeviceGetCudaComputeCapability, nvml_device, int *, int *)        \
    X(DeviceGetCurrPcieLinkGeneration, nvml_device, unsigned *)         \
    X(DeviceGetCurrPcieLinkWidth, nvml_device, unsigned *)              \
    X(DeviceGetMaxPcieLinkGeneration, nvml_device, unsigned *)          \
    X(DeviceGetMaxPcieLinkWidth, nvml_device, unsigned *)               \
    X(DeviceGetTopologyCommonAncestor, nvml_device, nvml_device, int *) \
    X(DeviceGetNvLinkState, nvml_device, unsigned, int *)               \
    X(DeviceGetNvLinkRemoteDeviceType, nvml_device, unsigned, int *)    \
    X(DeviceGetNvLinkRemotePciInfo_v2, nvml_device, unsigned, nvml_pci_info *)

#endif
