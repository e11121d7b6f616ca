#include "tool/topology/nvml.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "tool/topology/nvml_api.h"
#include "tool/topology/pci.h"

/* Above NVML_NVLINK_MAX_LINKS, which grows; a link that does not exist only gives an error. */
enum { MAX_NVLINKS = 64 };

typedef struct nvml_library {
#define MEMBER(name, ...) int (*name)(__VA_ARGS__);
    NVML_FUNCTIONS(MEMBER)
} nvml_library;

/* An older driver lacks some entry points. */
#define SUCCEEDS(function, ...) (nvml->function && nvml->function(__VA_ARGS__) == NVML_OK)

static void resolve(void *library, const char *symbol, void *member)
{
    void *address = dlsym(library, symbol);
    memcpy(member, &address, sizeof address);
}

/* A sandbox may hide the PCI tree, and then a GPU's link is all there is of it. */
static ferry_status describe_pcie(const nvml_library *nvml, nvml_device device, machine *m,
                                  machine_gpu *gpu)
{
    if (gpu->pci_node == NO_INDEX) {
        pci_node alone = {.kind = PCI_DEVICE, .parent = NO_INDEX, .numa_node = gpu->numa_node};
        memcpy(alone.address, gpu->pci, PCI_ADDRESS_SIZE);
        TRY(machine_add_pci_node(m, &alone, &gpu->pci_node));
    }
    pci_node *node = &m->pci_nodes[gpu->pci_node];
    pcie_link link;
    if (SUCCEEDS(DeviceGetCurrPcieLinkGeneration, device, &link.generation) &&
        SUCCEEDS(DeviceGetCurrPcieLinkWidth, device, &link.width))
        node->current = link;
    if (SUCCEEDS(DeviceGetMaxPcieLinkGeneration, device, &link.generation) &&
        SUCCEEDS(DeviceGetMaxPcieLinkWidth, device, &link.width))
        node->maximum = link;
    return FERRY_OK;
}

static int remote_gpu(const nvml_library *nvml, nvml_device device, unsigned link, const machine *m)
{
    nvml_pci_info info = {0};
    char address[PCI_ADDRESS_SIZE];
    if (!SUCCEEDS(DeviceGetNvLinkRemotePciInfo_v2, device, link, &info))
        return NO_INDEX;
    info.bus_id[sizeof info.bus_id - 1] = '\0';
    return pci_address_read(info.bus_id, address) ? machine_find_gpu_at(m, address) : NO_INDEX;
}

static void describe_nvlinks(const nvml_library *nvml, nvml_device device, machine *m, size_t gpu)
{
    for (unsigned link = 0; link < MAX_NVLINKS; link++) {
        int state;
        int type;
        if (!SUCCEEDS(DeviceGetNvLinkState, device, link, &state) || state != NVML_LINK_ACTIVE)
            continue;
        if (SUCCEEDS(DeviceGetNvLinkRemoteDeviceType, device, link, &type) &&
            type == NVML_REMOTE_SWITCH) {
            m->gpus[gpu].switch_links++;
            continue;
        }
        int other = remote_gpu(nvml, device, link, m);
        if (other == NO_INDEX || (size_t)other == gpu)
            continue;
        link_label *label = &machine_pair_at(m, gpu, (size_t)other)->link;
        *label = (link_label){LINK_NVLINK, label->count + 1};
    }
}

static void describe_pair(const nvml_library *nvml, const nvml_device *devices, machine *m,
                          size_t a, size_t b)
{
    static const link_kind paths[] = {LINK_PIX, LINK_PIX, LINK_PXB, LINK_PHB, LINK_NODE, LINK_SYS};
    machine_pair *there = machine_pair_at(m, a, b);
    machine_pair *back = machine_pair_at(m, b, a);
    size_t links = max_size(max_size(there->link.count, back->link.count),
                            min_size(m->gpus[a].switch_links, m->gpus[b].switch_links));
    if (links > 0)
        there->link = back->link = (link_label){LINK_NVLINK, (unsigned)links};
    int level;
    if (SUCCEEDS(DeviceGetTopologyCommonAncestor, devices[a], devices[b], &level) &&
        (size_t)(level / NVML_LEVEL_STEP) < COUNT_OF(paths))
        there->pcie_path = back->pcie_path = paths[level / NVML_LEVEL_STEP];
}

/* By address, since NVML's own numbers ignore CUDA_VISIBLE_DEVICES. */
static ferry_status describe_gpus(const nvml_library *nvml, machine *m)
{
    nvml_device devices[MAX_GPUS] = {0};
    for (size_t i = 0; i < m->gpu_count; i++) {
        machine_gpu *gpu = &m->gpus[i];
        int major;
        int minor;
        if (!gpu->pci[0] || !SUCCEEDS(DeviceGetHandleByPciBusId_v2, gpu->pci, &devices[i])) {
            devices[i] = NULL;
            continue;
        }
        if (SUCCEEDS(DeviceGetCudaComputeCapability, devices[i], &major, &minor))
            gpu->compute_capability = (unsigned)(major * 10 + minor);
        TRY(describe_pcie(nvml, devices[i], m, gpu));
        describe_nvlinks(nvml, devices[i], m, i);
    }
    for (size_t a = 0; a < m->gpu_count; a++)
        for (size_t b = 0; b < a; b++)
            if (devices[a] && devices[b] && devices[a] != devices[b])
                describe_pair(nvml, devices, m, a, b);
    return FERRY_OK;
}

ferry_status nvml_describe(machine *m)
{
    /* Never closed: the CUDA driver may use it too. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    nvml_library nvml = {0};
    if (library) {
#define RESOLVE(name, ...) resolve(library, "nvml" #name, &nvml.name);
        NVML_FUNCTIONS(RESOLVE)
    }
    if (!nvml.Init_v2 || !nvml.Shutdown || nvml.Init_v2() != NVML_OK) {
        if (machine_find_gpu(m, "cuda:0") != NO_INDEX)
            machine_note(m, "NVML %s, so NVLinks do not show.",
                         library ? "does not start" : "is not installed");
        return FERRY_OK;
    }
    ferry_status status = describe_gpus(&nvml, m);
    nvml.Shutdown();
    return status;
}
