#include "tool/model/named_machine.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"

enum { H100_CAPABILITY = 90 };

typedef struct named_link {
    const char *name;
    unsigned generation;
    unsigned nvlinks;
} named_link;

static ferry_status build(machine *m, const named_link *link)
{
    link_label label = {link->nvlinks ? LINK_NVLINK : LINK_NODE, link->nvlinks};
    pci_node own = {.kind = PCI_DEVICE, .parent = NO_INDEX, .maximum = {link->generation, 16}};
    for (size_t src = 0; src < m->gpu_count; src++) {
        machine_gpu *gpu = &m->gpus[src];
        gpu->numa_node = 0;
        gpu->switch_links = link->nvlinks;
        gpu->compute_capability = link->nvlinks ? H100_CAPABILITY : 0;
        TRY(machine_add_pci_node(m, &own, &gpu->pci_node));
        for (size_t dst = 0; dst < m->gpu_count; dst++)
            if (dst != src)
                *machine_pair_at(m, src, dst) = (machine_pair){
                    .link = label, .pcie_path = LINK_NODE, .peer_access = ANSWER_YES};
    }
    return FERRY_OK;
}

ferry_status named_machine_create(const char *link, size_t gpu_count, machine **out)
{
    static const named_link links[] = {
        {"pcie3", 3, 0}, {"pcie4", 4, 0}, {"pcie5", 5, 0}, {"nvlink", 5, 18}};
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        if (strcmp(link, links[i].name) != 0)
            continue;
        machine *m;
        TRY(machine_create(gpu_count, &m));
        ferry_status status = build(m, &links[i]);
        if (status == FERRY_OK)
            *out = m;
        else
            machine_free(m);
        return status;
    }
    return fail(FERRY_INVALID, "there is no link \"%s\"; choose pcie3, pcie4, pcie5 or nvlink",
                link);
}
