#include "tool/topology/merge.h"

#include <string.h>

#include "tool/topology/pci.h"
#include "tool/topology/scan.h"

/* Two runs of a benchmark differ; by more than this, the reader should know. */
#define NOTABLE_RATIO 1.25

#define FILL(field, value, unknown) \
    do {                            \
        if ((field) == (unknown))   \
            (field) = (value);      \
    } while (0)

/* What the part's GPUs are numbered in the whole. */
typedef size_t gpu_map[MAX_GPUS];

static void fill_text(char *field, const char *value, size_t size)
{
    if (!field[0])
        snprintf(field, size, "%s", value);
}

static bool has_addresses(const machine *m)
{
    for (size_t i = 0; i < m->gpu_count; i++)
        if (!m->gpus[i].pci[0])
            return false;
    return true;
}

static size_t place_on_bus(const machine *m, size_t gpu)
{
    size_t place = 0;
    for (size_t i = 0; i < m->gpu_count; i++) {
        int order = pci_address_compare(m->gpus[i].pci, m->gpus[gpu].pci);
        place += order < 0 || (order == 0 && i < gpu);
    }
    return place;
}

static ferry_status map_by_address(const assembly *into, const machine *part, gpu_map map)
{
    bool taken[MAX_GPUS] = {0};
    for (size_t i = 0; i < part->gpu_count; i++) {
        const machine_gpu *gpu = &part->gpus[i];
        size_t match = 0; /* the partitions of one card share its address, and match in order */
        while (match < part->gpu_count &&
               (taken[match] || strcmp(into->whole->gpus[match].pci, gpu->pci) != 0))
            match++;
        if (match == part->gpu_count)
            return refuse(gpu->source, "there is a GPU at %s here, but none in %s:%zu", gpu->pci,
                          into->first.file, into->first.line);
        taken[match] = true;
        map[i] = match;
    }
    return FERRY_OK;
}

/* CUDA numbers the fastest GPU first, and nvidia-smi goes by the bus. */
static ferry_status map_gpus(const assembly *into, const machine *part, gpu_map map)
{
    const machine *whole = into->whole;
    bool ours = has_addresses(whole), theirs = has_addresses(part);
    if (ours && theirs)
        return map_by_address(into, part, map);
    for (size_t i = 0; i < part->gpu_count; i++) {
        if (ours && part->bus_order)
            map[place_on_bus(whole, i)] = i;
        else
            map[i] = theirs && whole->bus_order ? place_on_bus(part, i) : i;
    }
    return FERRY_OK;
}

static ferry_status merge_gpu(machine_gpu *ours, const machine_gpu *theirs, size_t index)
{
    if (ours->numa_node != NO_INDEX && theirs->numa_node != NO_INDEX &&
        ours->numa_node != theirs->numa_node)
        return refuse(theirs->source, "GPU %zu is on NUMA node %d here, but on %d in %s:%zu", index,
                      theirs->numa_node, ours->numa_node, ours->source.file, ours->source.line);
    if (ours->model[0] && theirs->model[0] && !strstr(ours->model, theirs->model) &&
        !strstr(theirs->model, ours->model))
        return refuse(theirs->source, "GPU %zu is \"%s\" here, but \"%s\" in %s:%zu", index,
                      theirs->model, ours->model, ours->source.file, ours->source.line);
    fill_text(ours->name, theirs->name, NAME_SIZE);
    fill_text(ours->alias, theirs->alias, NAME_SIZE);
    fill_text(ours->model, theirs->model, NAME_SIZE);
    fill_text(ours->uuid, theirs->uuid, NAME_SIZE);
    fill_text(ours->cpus, theirs->cpus, NAME_SIZE);
    fill_text(ours->pci, theirs->pci, PCI_ADDRESS_SIZE);
    FILL(ours->numa_node, theirs->numa_node, NO_INDEX);
    FILL(ours->compute_capability, theirs->compute_capability, 0);
    FILL(ours->switch_links, theirs->switch_links, 0);
    FILL(ours->gpudirect, theirs->gpudirect, ANSWER_UNKNOWN);
    FILL(ours->host_link_gbps, theirs->host_link_gbps, 0);
    FILL(ours->round_trip.gbps, theirs->round_trip.gbps, 0);
    FILL(ours->round_trip.latency_us, theirs->round_trip.latency_us, 0);
    for (size_t way = 0; way < HOST_DIRECTION_COUNT; way++) {
        FILL(ours->host_gbps[way], theirs->host_gbps[way], 0);
        FILL(ours->loaded_host_gbps[way], theirs->loaded_host_gbps[way], 0);
    }
    return FERRY_OK;
}

ferry_status merge_access(machine *m, size_t src, size_t dst, answer access, origin place)
{
    machine_pair *pair = machine_pair_at(m, src, dst);
    if (access == ANSWER_UNKNOWN || access == pair->peer_access)
        return FERRY_OK;
    if (pair->peer_access != ANSWER_UNKNOWN)
        return refuse(place,
                      "GPU %zu has %speer access to GPU %zu here, but %s:%zu says the opposite",
                      src, access == ANSWER_NO ? "no " : "", dst, pair->access_source.file,
                      pair->access_source.line);
    pair->peer_access = access;
    pair->access_source = place;
    return FERRY_OK;
}

static bool is_vague(link_kind kind)
{
    return kind == LINK_UNKNOWN || kind == LINK_PCIE;
}

static bool labels_agree(link_label a, link_label b)
{
    if (a.kind == LINK_UNKNOWN || b.kind == LINK_UNKNOWN)
        return true;
    if (a.kind == LINK_PCIE || b.kind == LINK_PCIE)
        return !link_is_fabric(a.kind) && !link_is_fabric(b.kind);
    return a.kind == b.kind && (a.count == b.count || !a.count || !b.count);
}

/* NCCL's tree has no host bridges and flattens some switches, so it can be one step off. */
static bool paths_agree(link_kind a, link_kind b)
{
    return is_vague(a) || is_vague(b) || a == b || (a <= LINK_PXB && b <= LINK_PXB) ||
           (a == LINK_PHB && b == LINK_NODE) || (a == LINK_NODE && b == LINK_PHB);
}

static ferry_status merge_link(machine_pair *ours, const machine_pair *theirs, size_t src,
                               size_t dst)
{
    link_label here = theirs->link;
    link_label there = ours->link;
    bool agree = labels_agree(here, there);
    if (agree && !paths_agree(theirs->pcie_path, ours->pcie_path)) {
        here = (link_label){.kind = theirs->pcie_path};
        there = (link_label){.kind = ours->pcie_path};
        agree = false;
    }
    if (!agree)
        return refuse(theirs->link_source,
                      "GPUs %zu and %zu are joined by %s here, but by %s in %s:%zu", src, dst,
                      link_name(here).text, link_name(there).text, ours->link_source.file,
                      ours->link_source.line);
    bool says_more =
        here.kind != LINK_UNKNOWN && (is_vague(there.kind) || here.count > there.count);
    if (says_more || (is_vague(ours->pcie_path) && there.kind == LINK_UNKNOWN &&
                      theirs->pcie_path != LINK_UNKNOWN))
        ours->link_source = theirs->link_source;
    if (says_more)
        ours->link = here;
    if (theirs->pcie_path != LINK_UNKNOWN &&
        (is_vague(ours->pcie_path) || (says_more && !is_vague(theirs->pcie_path))))
        ours->pcie_path = theirs->pcie_path;
    FILL(ours->link_gbps, theirs->link_gbps, 0);
    return FERRY_OK;
}

static void merge_rates(machine *whole, machine_pair *pair, const machine_pair *added)
{
    for (size_t route = 0; route < ROUTE_COUNT; route++) {
        route_rate *ours = &pair->measured[route];
        const route_rate *theirs = &added->measured[route];
        FILL(ours->gbps, theirs->gbps, 0);
        FILL(ours->latency_us, theirs->latency_us, 0);
        for (size_t load = 0; load < TRAFFIC_PATTERN_COUNT; load++)
            FILL(ours->loaded_gbps[load], theirs->loaded_gbps[load], 0);
        ours->broken |= theirs->broken;
        if (theirs->gbps > NOTABLE_RATIO * ours->gbps ||
            (theirs->gbps > 0 && ours->gbps > NOTABLE_RATIO * theirs->gbps))
            machine_note(whole,
                         "Runs differ by more than a quarter on the %s route; the first is used.",
                         route_name((ferry_route)route));
    }
}

static ferry_status merge_pairs(machine *whole, const machine *part, const gpu_map map)
{
    for (size_t src = 0; src < part->gpu_count; src++) {
        for (size_t dst = 0; dst < part->gpu_count; dst++) {
            const machine_pair *theirs = machine_pair_at(part, src, dst);
            machine_pair *ours = machine_pair_at(whole, map[src], map[dst]);
            TRY(merge_link(ours, theirs, map[src], map[dst]));
            TRY(merge_access(whole, map[src], map[dst], theirs->peer_access,
                             theirs->access_source));
            merge_rates(whole, ours, theirs);
        }
    }
    return FERRY_OK;
}

/* nvidia-smi's "NIC0" stands for a name that only its legend gives. */
static bool is_placeholder(const char *name)
{
    return take_prefix(&name, "NIC") && index_from_text(name) != NO_INDEX;
}

static machine_nic *same_nic(const machine *whole, const machine *part, size_t index)
{
    const machine_nic *wanted = &part->nics[index];
    for (size_t i = 0; i < whole->nic_count; i++)
        if (strcmp(whole->nics[i].name, wanted->name) == 0)
            return &whole->nics[i];
    for (size_t i = 0; wanted->pci[0] && i < whole->nic_count; i++)
        if (strcmp(whole->nics[i].pci, wanted->pci) == 0 &&
            (strcmp(wanted->name, wanted->pci) == 0 ||
             strcmp(whole->nics[i].name, wanted->pci) == 0))
            return &whole->nics[i];
    return NULL;
}

static ferry_status merge_nic(machine *whole, const machine *part, size_t index, const gpu_map map,
                              bool same_tree)
{
    const machine_nic *theirs = &part->nics[index];
    machine_nic *ours = same_nic(whole, part, index);
    if (!ours) {
        if (is_placeholder(theirs->name) ||
            (whole->nic_count && is_placeholder(whole->nics[0].name)))
            machine_note(whole, "A table without its NIC legend may repeat another file's NICs.");
        if (machine_add_nic(whole, theirs->name, &ours) != FERRY_OK)
            return refuse(theirs->source, "%s", error_text());
        ours->source = theirs->source;
    }
    fill_text(ours->pci, theirs->pci, PCI_ADDRESS_SIZE);
    FILL(ours->numa_node, theirs->numa_node, NO_INDEX);
    FILL(ours->rdma, theirs->rdma, ANSWER_UNKNOWN);
    if (same_tree)
        ours->pci_node = theirs->pci_node;
    for (size_t gpu = 0; gpu < part->gpu_count; gpu++) {
        link_kind here = theirs->paths[gpu];
        link_kind *there = &ours->paths[map[gpu]];
        if (!paths_agree(here, *there))
            return refuse(theirs->source, "%s reaches GPU %zu by %s here, but by %s in %s:%zu",
                          theirs->name, map[gpu], link_name((link_label){.kind = here}).text,
                          link_name((link_label){.kind = *there}).text, ours->source.file,
                          ours->source.line);
        if (is_vague(*there) && here != LINK_UNKNOWN)
            *there = here;
    }
    return FERRY_OK;
}

static ferry_status merge(assembly *into, machine *part, origin place)
{
    machine *whole = into->whole;
    if (part->gpu_count != whole->gpu_count)
        return refuse(place, "this shows %zu GPUs, but %s:%zu shows %zu", part->gpu_count,
                      into->first.file, into->first.line, whole->gpu_count);
    gpu_map map = {0};
    TRY(map_gpus(into, part, map));
    whole->rank_order |= part->rank_order;
    bool adopt_tree = !whole->pci_nodes;
    if (adopt_tree) {
        whole->pci_nodes = part->pci_nodes;
        whole->pci_node_count = part->pci_node_count;
        whole->pci_node_capacity = part->pci_node_capacity;
        part->pci_nodes = NULL;
        part->pci_node_capacity = 0;
    }
    for (size_t i = 0; i < part->gpu_count; i++) {
        TRY(merge_gpu(&whole->gpus[map[i]], &part->gpus[i], map[i]));
        if (adopt_tree)
            whole->gpus[map[i]].pci_node = part->gpus[i].pci_node;
        if (map[i] != i)
            machine_note(whole,
                         "The inputs number the GPUs differently. They are matched by PCI "
                         "address, and numbered as in %s:%zu.",
                         into->first.file, into->first.line);
    }
    TRY(merge_pairs(whole, part, map));
    for (size_t i = 0; i < part->nic_count; i++)
        TRY(merge_nic(whole, part, i, map, adopt_tree));
    for (size_t i = 0; i < part->note_count; i++)
        machine_note(whole, "%s", part->notes[i]);
    return FERRY_OK;
}

ferry_status assembly_take(assembly *into, machine *part, origin place, ferry_status status)
{
    if (status == FERRY_OK && part && ++into->part_count > MAX_PARTS)
        status = refuse(place, "there are more tables than the limit of %d", MAX_PARTS);
    if (status == FERRY_OK && part) {
        for (size_t i = 0; i < part->gpu_count; i++)
            if (!part->gpus[i].source.file)
                part->gpus[i].source = place;
        if (!into->whole) {
            into->whole = part;
            into->first = place;
            return FERRY_OK;
        }
        status = merge(into, part, place);
    }
    machine_free(part);
    return status;
}

static unsigned capability_of_model(const char *model)
{
    static const struct {
        const char *name;
        unsigned capability;
    } known[] = {{"P100", 60}, {"V100", 70}, {"A100-", 80}, {"A100 ", 80},
                 {"A800", 80}, {"H100", 90}, {"H200", 90},  {"H800", 90}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strstr(model, known[i].name))
            return known[i].capability;
    return 0;
}

void machine_conclude(machine *m)
{
    for (size_t i = 0; i < m->gpu_count; i++)
        FILL(m->gpus[i].compute_capability, capability_of_model(m->gpus[i].model), 0);
    for (size_t i = 0; i < m->gpu_count * m->gpu_count; i++) {
        machine_pair *pair = &m->pairs[i];
        if (is_vague(pair->link.kind) && pair->pcie_path != LINK_UNKNOWN)
            pair->link.kind = pair->pcie_path;
        /* Without access the driver stages a "peer" copy, so its rate is no peer rate. */
        if (pair->peer_access == ANSWER_NO)
            pair->measured[FERRY_ROUTE_PEER] = (route_rate){0};
    }
}
