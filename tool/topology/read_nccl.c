/* The XML that NCCL and RCCL dump, and that clouds supply for NCCL_TOPO_FILE. */
#include <stdlib.h>
#include <string.h>

#include "tool/topology/pci.h"
#include "tool/topology/xml.h"

enum { MAX_LINKS = 16384, MAX_LINKS_IN_BOND = 999 };

/* The top 16 bits of PCI classes, and for a host the class that NCCL gives an NVLink to the CPU. */
enum { CLASS_INFINIBAND = 0x0207, CLASS_BRIDGE = 0x0604, TARGET_CPU = 0x068001 };

typedef struct fabric_link {
    int draft;
    link_label label;
    char target[PCI_ADDRESS_SIZE];
    size_t line;
} fabric_link;

typedef struct nccl_state {
    char host[NAME_SIZE]; /* the first `host_hash` */
    bool on_other_host;   /* the last <cpu> is another host's */
    size_t other_hosts_gpus;
    bool repeats_gpu; /* the last <gpu> is a further partition of its card */
    bool lacks_classes;
    size_t link_count;
    fabric_link links[MAX_LINKS];
} nccl_state;

static unsigned count_attribute(const char **attributes, const char *name)
{
    int value = index_from_text(xml_attribute(attributes, name));
    return value == NO_INDEX || value > MAX_LINKS_IN_BOND ? 0 : (unsigned)value;
}

/* A display controller, or an accelerator. */
static bool is_gpu_class(unsigned long class)
{
    return class >> 8 == 0x03 || class >> 8 == 0x12;
}

static ferry_status open_pci(xml_reader *r, const char **attributes)
{
    nccl_state *state = r->own;
    unsigned long class = strtoul(xml_attribute(attributes, "class"), NULL, 16) >> 8;
    state->lacks_classes |= class == 0;
    pci_node *node = xml_set_node(r, class == CLASS_BRIDGE ? PCI_SWITCH : PCI_DEVICE,
                                  xml_attribute(attributes, "busid"));
    node->maximum = (pcie_link){pcie_generation_of(xml_attribute(attributes, "link_speed")),
                                count_attribute(attributes, "link_width")};
    gpu_draft *draft;
    if (is_gpu_class(class))
        return xml_draft_gpu(r, &draft);
    if (class >> 8 == 0x02)
        return xml_add_nic(r, "", class == CLASS_INFINIBAND ? ANSWER_YES : ANSWER_UNKNOWN);
    return FERRY_OK;
}

static answer read_gpudirect(const char **attributes)
{
    const char *gdr = xml_attribute(attributes, "gdr");
    if (!gdr[0])
        return ANSWER_UNKNOWN;
    return strcmp(gdr, "0") == 0 ? ANSWER_NO : ANSWER_YES;
}

static ferry_status open_gpu(xml_reader *r, const char **attributes)
{
    nccl_state *state = r->own;
    gpu_draft *draft;
    TRY(xml_draft_gpu(r, &draft));
    state->repeats_gpu = draft->precedence > 0;
    if (state->repeats_gpu) {
        machine_note(r->part, "The partitions of one card are shown as one GPU.");
        return FERRY_OK;
    }
    draft->number = index_from_text(xml_attribute(attributes, "dev"));
    draft->precedence = draft->number != NO_INDEX;
    draft->gpu.gpudirect = read_gpudirect(attributes);
    if (!xml_attribute(attributes, "gcn")[0]) /* RCCL's `sm` counts compute units */
        draft->gpu.compute_capability = count_attribute(attributes, "sm");
    return FERRY_OK;
}

static ferry_status open_link(xml_reader *r, link_kind kind, const char **attributes)
{
    nccl_state *state = r->own;
    if (r->top->gpu == NO_INDEX)
        return fail(FERRY_BAD_FILE, "this link is not inside a GPU");
    unsigned long class = strtoul(xml_attribute(attributes, "tclass"), NULL, 16);
    unsigned count = count_attribute(attributes, "count");
    machine_gpu *gpu = &r->drafts[r->top->gpu].gpu;
    if (state->repeats_gpu || strcmp(xml_attribute(attributes, "count"), "0") == 0)
        return FERRY_OK;
    if (class == TARGET_CPU) {
        if (kind == LINK_NVLINK) /* nominal rates, of POWER8's links and of POWER9's */
            gpu->host_link_gbps += count * (gpu->compute_capability == 60 ? 20.0 : 25.0);
        return FERRY_OK;
    }
    /* To NCCL, whatever else an NVLink ends at is a switch. */
    if (kind == LINK_NVLINK && class != 0 && !is_gpu_class(class >> 8)) {
        gpu->switch_links = (unsigned)min_size(gpu->switch_links + count, MAX_LINKS_IN_BOND);
        return FERRY_OK;
    }
    if (state->link_count == MAX_LINKS)
        return fail(FERRY_BAD_FILE, "there are more links than the limit of %d", MAX_LINKS);
    fabric_link *link = &state->links[state->link_count++];
    *link = (fabric_link){r->top->gpu, {kind, kind == LINK_NVLINK ? count : 0}, "", r->place.line};
    pci_address_read(xml_attribute(attributes, "target"), link->target);
    return FERRY_OK;
}

/*
 * NVLink-C2C between a Grace CPU and its GPU, which carries the copies in place of PCIe. `bw` is
 * one link's MB/s.
 */
static void open_c2c(xml_reader *r, const char **attributes)
{
    int megabytes = index_from_text(xml_attribute(attributes, "bw"));
    if (r->top->gpu != NO_INDEX && megabytes > 0)
        r->drafts[r->top->gpu].gpu.host_link_gbps =
            megabytes / 1000.0 * count_attribute(attributes, "count");
}

/*
 * A dump from a multi-node NVLink domain holds all its hosts. A machine is one host, so only the
 * first is read.
 */
static void open_cpu(xml_reader *r, const char **attributes)
{
    nccl_state *state = r->own;
    const char *host = xml_attribute(attributes, "host_hash");
    if (!state->host[0])
        snprintf(state->host, sizeof state->host, "%s", host);
    state->on_other_host = host[0] && strncmp(host, state->host, sizeof state->host - 1) != 0;
    r->top->numa_node = index_from_text(xml_attribute(attributes, "numaid"));
    xml_set_node(r, PCI_HOST_BRIDGE, "");
}

static ferry_status open_element(xml_reader *r, const char *element, const char **attributes)
{
    nccl_state *state = r->own;
    if (strcmp(element, "cpu") == 0)
        open_cpu(r, attributes);
    if (state->on_other_host) {
        state->other_hosts_gpus += strcmp(element, "gpu") == 0;
        return FERRY_OK;
    }
    if (strcmp(element, "c2c") == 0)
        open_c2c(r, attributes);
    if (strcmp(element, "pci") == 0)
        return open_pci(r, attributes);
    if (strcmp(element, "gpu") == 0)
        return open_gpu(r, attributes);
    if (strcmp(element, "nvlink") == 0)
        return open_link(r, LINK_NVLINK, attributes);
    if (strcmp(element, "xgmi") == 0)
        return open_link(r, LINK_XGMI, attributes);
    if (strcmp(element, "net") == 0)
        return xml_add_nic(r, xml_attribute(attributes, "name"), read_gpudirect(attributes));
    return FERRY_OK;
}

static ferry_status join_directly(xml_reader *r, const fabric_link *link)
{
    int src = r->drafts[link->draft].index;
    int dst = machine_find_gpu_at(r->part, link->target);
    if (src == NO_INDEX || dst == NO_INDEX || src == dst) /* outside the job, or looped back */
        return FERRY_OK;
    link_label known = machine_pair_at(r->part, (size_t)src, (size_t)dst)->link;
    if (known.kind != LINK_UNKNOWN &&
        (known.kind != link->label.kind || known.count != link->label.count)) {
        r->place.line = link->line;
        return fail(FERRY_BAD_FILE, "GPUs %d and %d are joined by %s here, but by %s earlier", src,
                    dst, link_name(link->label).text, link_name(known).text);
    }
    xml_join(r, (size_t)src, (size_t)dst, link->label, 0);
    return FERRY_OK;
}

static ferry_status finish(xml_reader *r)
{
    const nccl_state *state = r->own;
    if (r->draft_count == 0 && state->lacks_classes)
        return fail(FERRY_BAD_FILE,
                    "its PCI devices have no class, so nothing tells which are GPUs; "
                    "use the file that NCCL_TOPO_DUMP_FILE writes");
    TRY(xml_place_gpus(r));
    for (size_t i = 0; i < state->link_count; i++)
        TRY(join_directly(r, &state->links[i]));
    machine *m = r->part;
    for (size_t a = 0; a < m->gpu_count; a++) {
        for (size_t b = 0; b < a; b++) {
            size_t count = min_size(m->gpus[a].switch_links, m->gpus[b].switch_links);
            if (count > 0)
                xml_join(r, a, b, (link_label){LINK_NVLINK, (unsigned)count}, 0);
        }
    }
    if (r->drafts[0].precedence == 0 && m->gpu_count == r->draft_count)
        machine_note(m, "This NCCL file lists only PCI devices: any NVLinks do not show in it.");
    if (state->other_hosts_gpus)
        machine_note(m,
                     "This NCCL file holds several hosts of one NVLink domain. Only the first is "
                     "shown, with %zu of the %zu GPUs.",
                     m->gpu_count, m->gpu_count + state->other_hosts_gpus);
    return FERRY_OK;
}

ferry_status read_nccl_xml(cursor text, assembly *into)
{
    static const xml_format nccl = {
        .root = "system", .own_size = sizeof(nccl_state), .open = open_element, .finish = finish};
    return xml_read(text, &nccl, into);
}
