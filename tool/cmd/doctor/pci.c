/* What sysfs shows of the way from each card to the CPU: IOMMU, ACS and the links. */
#include <limits.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool/cmd/doctor/files.h"
#include "tool/cmd/doctor/results.h"

enum { DEEPEST_PATH = 16, MAX_CAPABILITIES = 512 };

/* Below this share of a link's published rate, a busy host no longer explains the loss. */
#define POOR_SHARE 0.5
/* A rate this far above what the present speed carries shows that the link speeds up under load. */
#define PROOF_OF_SPEED 1.15

static const advice iommu_translates = {
    "iommu", HTML_WARNING,
    "With address translation on, PCIe peer writes can vanish, arrive wrong or hang, and GPUDirect "
    "RDMA can fail. NVLink is not affected.",
    "If a peer route fails or is slow on bare metal, boot with iommu=pt (Arm: "
    "iommu.passthrough=1), or turn the IOMMU off. That gives up its protection against devices."};
static const advice iommu_is_harmless = {"iommu", HTML_FINE, NULL, NULL};
static const advice acs_redirects = {
    "acs", HTML_WARNING,
    "ACS sends peer traffic up to the CPU instead of across the switch, which slows it or hangs "
    "it.",
    "On bare metal, turn ACS off in the firmware, or until the next boot with `setpci -s BRIDGE "
    "ECAP_ACS+0x6.w=0000`. Virtual machines need it on: there, set NCCL_P2P_DISABLE=1 if peer "
    "copies fail."};
static const advice acs_is_off = {"acs", HTML_FINE, NULL, NULL};
static const advice acs_is_hidden = {"acs", HTML_NOTE,
                                     "Only root may read a bridge's extended configuration.",
                                     "Run doctor as root, or `sudo lspci -vvv | grep ACSCtl`."};
static const advice link_is_narrow = {
    "link-width", HTML_WARNING,
    "The slot has fewer lanes or shares them with another, or the card or its riser sits badly.",
    "Reseat the card or move it to a full slot, and check the firmware's bifurcation setting."};
static const advice link_is_slow = {
    "link-speed", HTML_WARNING,
    "A poor riser or cable made the link fall back, or the firmware limits its generation.",
    "Check the slot's generation in the firmware, try without the riser, and look in dmesg for AER "
    "errors."};
static const advice link_may_idle = {
    "link-speed", HTML_NOTE, "An idle GPU lowers its link's speed to save power.",
    "Nothing, if it rises under load: watch `lspci -vv` while `gpuferry bench` runs."};
static const advice slot_is_older = {"link-speed", HTML_NOTE,
                                     "The slot is of an older generation than the card.",
                                     "Move the card to a faster slot, if the board has one."};
static const advice rate_is_poor = {
    "rate", HTML_WARNING,
    "Other traffic on the link or its switch, host memory on the far NUMA node or in too few "
    "channels, or an IOMMU or a virtual machine in the way.",
    "Run doctor again on an idle machine, under `numactl --cpunodebind=N --membind=N` for the "
    "GPU's node. `gpuferry bench --pattern host` shows which GPUs share an uplink."};
static const advice card_is_hidden = {
    "pci", HTML_NOTE, "A container or a sandbox hides the PCI tree.",
    "Run doctor on the host to have the IOMMU, ACS and the links examined."};

/* The card's folder in sysfs, then those of its bridges up to the root port. */
typedef struct pci_path {
    char folders[DEEPEST_PATH][PATH_MAX];
    size_t depth;
} pci_path;

static const char *address_of(const char *folder)
{
    const char *slash = strrchr(folder, '/');
    return slash ? slash + 1 : folder;
}

static bool is_pci_address(const char *name)
{
    int length = 0;
    (void)sscanf(name, "%*[0-9a-f]:%*[0-9a-f]:%*[0-9a-f].%*[0-7]%n", &length);
    return length > 0 && name[length] == '\0';
}

static void find_path(const char *root, const char *address, pci_path *path)
{
    char link[PATH_MAX];
    char folder[PATH_MAX];
    snprintf(link, sizeof link, "%s/sys/bus/pci/devices/%s", root, address);
    path->depth = 0;
    if (!realpath(link, folder))
        return;
    while (path->depth < DEEPEST_PATH && is_pci_address(address_of(folder))) {
        memcpy(path->folders[path->depth++], folder, sizeof folder);
        folder[address_of(folder) - folder - 1] = '\0';
    }
}

static void examine_iommu(doctor_results *self, const char *card, const char *folder)
{
    small_file type = file_in(folder, "iommu_group/type");
    type.text[strcspn(type.text, "\n")] = '\0';
    if (count_matching(folder, "iommu_group") == 0)
        doctor_note(self, &iommu_is_harmless, "%s is behind no IOMMU that the kernel uses", card);
    else if (strcmp(type.text, "identity") == 0)
        doctor_note(self, &iommu_is_harmless, "the IOMMU passes %s through", card);
    else if (*type.text)
        doctor_note(self, &iommu_translates, "the IOMMU translates addresses for %s (%.32s)", card,
                    type.text);
    else if (strstr(file_in(self->root, "proc/cmdline").text, "iommu=pt"))
        doctor_note(self, &iommu_is_harmless, "the IOMMU passes %s through (iommu=pt)", card);
    else
        doctor_note(self, &iommu_translates,
                    "%s is behind an IOMMU, whose mode the kernel does not show", card);
}

static uint32_t config_word(const small_file *config, size_t offset)
{
    const unsigned char *bytes = (const unsigned char *)config->text + offset;
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

/* The list of capabilities may loop, or point outside the space. */
static bool redirects_peer_traffic(const small_file *config)
{
    size_t at = PCI_CFG_SPACE_SIZE;
    for (size_t i = 0; i < MAX_CAPABILITIES && at >= PCI_CFG_SPACE_SIZE && at + 8 <= config->size;
         i++) {
        uint32_t header = config_word(config, at);
        if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
            return config_word(config, at + PCI_ACS_CAP) >> 16 &
                   (PCI_ACS_RR | PCI_ACS_CR | PCI_ACS_EC);
        at = PCI_EXT_CAP_NEXT(header);
    }
    return false;
}

static void examine_acs(doctor_results *self, const char *card, const pci_path *path)
{
    bool clear = path->depth > 1;
    for (size_t i = 1; i < path->depth; i++) {
        small_file config = file_in(path->folders[i], "config");
        if (config.size < PCI_CFG_SPACE_SIZE)
            doctor_note(self, &acs_is_hidden, "the bridges' ACS settings cannot be read");
        else if (redirects_peer_traffic(&config))
            doctor_note(self, &acs_redirects, "ACS redirection is on at bridge %s, above %s",
                        address_of(path->folders[i]), card);
        else
            continue;
        clear = false;
    }
    if (clear)
        doctor_note(self, &acs_is_off, "no bridge above %s redirects peer traffic", card);
}

/* `which` is "current" or "max". Speeds read as "16.0 GT/s PCIe", or "Unknown". */
static pcie_link read_link(const char *folder, const char *which)
{
    static const double transfers[] = {2.5, 5, 8, 16, 32, 64};
    char name[32];
    snprintf(name, sizeof name, "%s_link_speed", which);
    double speed = strtod(file_in(folder, name).text, NULL);
    snprintf(name, sizeof name, "%s_link_width", which);
    unsigned long width = strtoul(file_in(folder, name).text, NULL, 10);
    pcie_link link = {.width = width <= 32 ? (unsigned)width : 0};
    while (link.generation < COUNT_OF(transfers) && speed >= transfers[link.generation])
        link.generation++;
    return link;
}

static bool link_is_known(pcie_link link)
{
    return link.generation && link.width;
}

/* The fastest copy between the card and pinned host memory, under any API; 0 if none was timed. */
static double host_rate(const doctor_results *self, const char *address, host_direction direction)
{
    double best = 0;
    for (const check *each = self->checks; each < self->checks + self->check_count; each++) {
        const known_device *card = direction == TO_HOST ? each->pair.src : each->pair.dst;
        if (pair_has_host(each->pair) && strcmp(card->info.pci, address) == 0 &&
            check_gbps(each) > best)
            best = check_gbps(each);
    }
    return best;
}

/* The link from `folder` up to `port`. Gives the rate that it should carry, or 0. */
static double examine_link(doctor_results *self, const char *card, const char *folder,
                           const char *port, double measured)
{
    pcie_link now = read_link(folder, "current");
    pcie_link most = read_link(folder, "max");
    pcie_link slot = port ? read_link(port, "max") : most;
    const char *at = address_of(folder);
    if (!link_is_known(now) || !link_is_known(most))
        return 0;
    if (now.width < most.width)
        doctor_note(self, &link_is_narrow, "the link of %s at %s has %u of its %u lanes", card, at,
                    now.width, most.width);
    if (slot.generation && slot.generation < most.generation) {
        doctor_note(self, &slot_is_older, "%s at %s can do PCIe %u, but its slot only PCIe %u",
                    card, at, most.generation, slot.generation);
        most.generation = slot.generation;
    }
    double present = published_pcie_gbps(now);
    if (now.generation < most.generation && measured <= PROOF_OF_SPEED * present) {
        doctor_note(self, measured > 0 ? &link_is_slow : &link_may_idle,
                    "the link of %s at %s runs at PCIe %u, not %u%s", card, at, now.generation,
                    most.generation, measured > 0 ? ", and copies were no faster" : "");
        return present;
    }
    return published_pcie_gbps((pcie_link){most.generation, now.width});
}

static void examine_links(doctor_results *self, const ferry_device_info *card, const pci_path *path)
{
    double out = host_rate(self, card->pci, TO_HOST);
    double in = host_rate(self, card->pci, FROM_HOST);
    double expected = 0;
    /* Every second step of the path is inside a switch, and is not a physical link. */
    for (size_t i = 0; i < path->depth; i += 2) {
        const char *port = i + 1 < path->depth ? path->folders[i + 1] : NULL;
        double gbps = examine_link(self, card->name, path->folders[i], port, out > in ? out : in);
        if (gbps > 0 && (expected == 0 || gbps < expected))
            expected = gbps;
    }
    for (int direction = 0; direction < HOST_DIRECTION_COUNT; direction++) {
        double rate = direction == TO_HOST ? out : in;
        if (rate > 0 && rate < POOR_SHARE * expected)
            doctor_note(self, &rate_is_poor,
                        "%s copies %s the host at %.2f GB/s; its link should give about %.0f",
                        card->name, direction == TO_HOST ? "to" : "from", rate, expected);
    }
}

static bool is_first_of_its_card(const pair_list *list, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(list->devices[i].info.pci, list->devices[index].info.pci) == 0)
            return false;
    return true;
}

void examine_pci(doctor_results *self)
{
    pci_path path;
    for (size_t i = 0; i < self->devices.device_count; i++) {
        const ferry_device_info *card = &self->devices.devices[i].info;
        if (!is_pci_address(card->pci) || !is_first_of_its_card(&self->devices, i))
            continue;
        find_path(self->root, card->pci, &path);
        if (path.depth == 0) {
            doctor_note(self, &card_is_hidden, "sysfs does not show %s at %s", card->name,
                        card->pci);
            continue;
        }
        examine_iommu(self, card->name, path.folders[0]);
        examine_acs(self, card->name, &path);
        examine_links(self, card, &path);
    }
}
