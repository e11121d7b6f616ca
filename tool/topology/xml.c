#include "tool/topology/xml.h"

#include <stdlib.h>
#include <string.h>

#include <expat.h>

#include "tool/topology/pci.h"

#define PIECE_SIZE (256 * KIB)

typedef struct parse {
    xml_reader reader;
    const xml_format *format;
    XML_Parser expat;
    origin start;
    ferry_status status;
    size_t size; /* of the document, once its root has closed */
} parse;

const char *xml_attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return "";
}

pci_node *xml_set_node(xml_reader *r, pci_kind kind, const char *address)
{
    r->top->is_pci = true;
    r->top->gpu = NO_INDEX;
    r->top->node = (pci_node){.kind = kind, .numa_node = r->top->numa_node};
    pci_address_read(address, r->top->node.address);
    return &r->top->node;
}

xml_level *xml_enclosing_node(xml_reader *r)
{
    for (xml_level *level = r->top; level > r->levels; level--)
        if (level->is_pci)
            return level;
    return NULL;
}

/* Adds the open nodes to the machine, and gives the innermost. */
static ferry_status keep_open_nodes(xml_reader *r, int *innermost)
{
    *innermost = NO_INDEX;
    for (xml_level *level = r->levels; level <= r->top; level++) {
        if (!level->is_pci)
            continue;
        level->node.parent = *innermost;
        if (level->kept == NO_INDEX)
            TRY(machine_add_pci_node(r->part, &level->node, &level->kept));
        *innermost = level->kept;
    }
    return FERRY_OK;
}

ferry_status xml_draft_gpu(xml_reader *r, gpu_draft **draft)
{
    xml_level *device = xml_enclosing_node(r);
    if (!device || device->node.kind != PCI_DEVICE)
        return fail(FERRY_BAD_FILE, "this GPU is not inside a PCI device");
    if (device->gpu == NO_INDEX) {
        if (r->draft_count == MAX_GPUS)
            return fail(FERRY_BAD_FILE, "there are more GPUs than the limit of %d", MAX_GPUS);
        device->gpu = (int)r->draft_count++;
        gpu_draft *added = &r->drafts[device->gpu];
        *added = (gpu_draft){.gpu = UNKNOWN_GPU, .number = NO_INDEX};
        added->gpu.numa_node = device->numa_node;
        added->gpu.source = r->place;
        memcpy(added->gpu.pci, device->node.address, PCI_ADDRESS_SIZE);
        TRY(keep_open_nodes(r, &added->gpu.pci_node));
    }
    r->top->gpu = device->gpu;
    *draft = &r->drafts[device->gpu];
    return FERRY_OK;
}

ferry_status xml_add_nic(xml_reader *r, const char *name, answer rdma)
{
    /* NCCL hangs an interface with no PCI device, such as a tunnel, on the first CPU it has. */
    const xml_level *device = xml_enclosing_node(r);
    int node = NO_INDEX;
    if (device && device->node.kind != PCI_HOST_BRIDGE)
        TRY(keep_open_nodes(r, &node));
    const char *address = node == NO_INDEX ? "" : r->part->pci_nodes[node].address;
    machine_nic *nic = r->part->nic_count ? &r->part->nics[r->part->nic_count - 1] : NULL;
    bool same_device = nic && address[0] && nic->pci_node == node;
    if (same_device && nic->rdma == ANSWER_YES && rdma != ANSWER_YES &&
        strcmp(nic->name, address) != 0)
        return FERRY_OK; /* the IP interface of an RDMA device */
    bool replaces = same_device && (strcmp(nic->name, address) == 0 ||
                                    (rdma == ANSWER_YES && nic->rdma != ANSWER_YES));
    if (!replaces)
        TRY(machine_add_nic(r->part, name, &nic));
    snprintf(nic->name, sizeof nic->name, "%s", name[0] ? name : address);
    snprintf(nic->pci, sizeof nic->pci, "%s", address);
    nic->pci_node = node;
    nic->numa_node = node == NO_INDEX ? NO_INDEX : r->top->numa_node;
    nic->source = r->place;
    if (rdma != ANSWER_UNKNOWN)
        nic->rdma = rdma;
    return FERRY_OK;
}

static ferry_status rank_draft(xml_reader *r, size_t own, int precedence)
{
    gpu_draft *draft = &r->drafts[own];
    draft->index = draft->precedence == precedence ? 0 : NO_INDEX;
    for (size_t i = 0; i < r->draft_count && draft->index != NO_INDEX; i++) {
        const gpu_draft *other = &r->drafts[i];
        if (i == own || other->precedence != precedence)
            continue;
        if (i < own && ((precedence > 0 && other->number == draft->number) ||
                        (draft->gpu.pci[0] && strcmp(other->gpu.pci, draft->gpu.pci) == 0))) {
            r->place = draft->gpu.source;
            return fail(FERRY_BAD_FILE, "this GPU has the number or address of the one on line %zu",
                        other->gpu.source.line);
        }
        draft->index += precedence > 0 ? other->number < draft->number : i < own;
    }
    return FERRY_OK;
}

static bool is_in_bus_order(const machine *m)
{
    for (size_t i = 0; i < m->gpu_count; i++)
        if (!m->gpus[i].pci[0] ||
            (i > 0 && pci_address_compare(m->gpus[i - 1].pci, m->gpus[i].pci) > 0))
            return false;
    return true;
}

ferry_status xml_place_gpus(xml_reader *r)
{
    int precedence = 0;
    for (size_t i = 0; i < r->draft_count; i++)
        if (r->drafts[i].precedence > precedence)
            precedence = r->drafts[i].precedence;
    size_t count = 0;
    for (size_t i = 0; i < r->draft_count; i++) {
        TRY(rank_draft(r, i, precedence));
        count += r->drafts[i].index != NO_INDEX;
    }
    if (count == 0)
        return fail(FERRY_BAD_FILE, "the topology that ends here has no GPU");
    TRY(machine_set_gpu_count(r->part, count));
    for (size_t i = 0; i < r->draft_count; i++) {
        const gpu_draft *draft = &r->drafts[i];
        if (draft->index == NO_INDEX) {
            machine_note(r->part, "Display devices that the file does not number are left out.");
            continue;
        }
        r->part->gpus[draft->index] = draft->gpu;
        if (precedence > 0 && draft->index != draft->number) {
            r->part->gpus[draft->index].number = draft->number;
            machine_note(r->part, "The file's GPU numbers have gaps; here they count from 0.");
        }
    }
    r->part->bus_order = is_in_bus_order(r->part);
    pci_derive_paths(r->part);
    return FERRY_OK;
}

void xml_join(xml_reader *r, size_t a, size_t b, link_label label, double gbps)
{
    machine_pair *both[] = {machine_pair_at(r->part, a, b), machine_pair_at(r->part, b, a)};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i]->link = label;
        both[i]->link_gbps = gbps;
    }
}

static bool begin_event(parse *p)
{
    p->reader.place.line = p->start.line + XML_GetCurrentLineNumber(p->expat) - 1;
    return p->status == FERRY_OK && !p->size;
}

static void end_event(parse *p, ferry_status status)
{
    if (status != FERRY_OK)
        p->status = refuse(p->reader.place, "%s", error_text());
    if (status != FERRY_OK || p->size)
        XML_StopParser(p->expat, XML_FALSE);
}

static void on_open(void *data, const char *element, const char **attributes)
{
    parse *p = data;
    xml_reader *r = &p->reader;
    if (!begin_event(p))
        return;
    if (r->top == &r->levels[MAX_XML_DEPTH]) {
        end_event(p,
                  fail(FERRY_BAD_FILE, "elements nest deeper than the limit of %d", MAX_XML_DEPTH));
        return;
    }
    r->top[1] = (xml_level){.kept = NO_INDEX, .numa_node = r->top->numa_node, .gpu = r->top->gpu};
    r->top++;
    end_event(p, p->format->open(r, element, attributes));
}

static void on_close(void *data, const char *element)
{
    parse *p = data;
    xml_reader *r = &p->reader;
    if (!begin_event(p))
        return;
    ferry_status status = p->format->close ? p->format->close(r, element) : FERRY_OK;
    if (--r->top == r->levels && status == FERRY_OK) {
        p->size = (size_t)XML_GetCurrentByteIndex(p->expat);
        status = p->format->finish(r);
    }
    end_event(p, status);
}

static void on_text(void *data, const char *text, int length)
{
    parse *p = data;
    if (p->format->text && begin_event(p))
        end_event(p, p->format->text(&p->reader, text, (size_t)length));
}

static ferry_status run_expat(parse *p, const char *text)
{
    XML_SetUserData(p->expat, p);
    XML_SetElementHandler(p->expat, on_open, on_close);
    XML_SetCharacterDataHandler(p->expat, on_text);
    /*
     * The text is fed in growing pieces, since Expat parses an unfinished token again with each
     * piece.
     */
    size_t length = 1;
    for (size_t piece = PIECE_SIZE; length > 0; piece *= 2, text += length) {
        length = strnlen(text, piece);
        if (XML_Parse(p->expat, text, (int)length, length == 0) != XML_STATUS_OK)
            break;
    }
    if (!begin_event(p))
        return p->status;
    enum XML_Error error = XML_GetErrorCode(p->expat);
    if (length == 0)
        return refuse(p->reader.place, "the XML is cut off before </%s>", p->format->root);
    if (error == XML_ERROR_UNDEFINED_ENTITY)
        return refuse(p->reader.place, "the XML uses an entity, and entities are never expanded");
    return refuse(p->reader.place, "the XML is damaged: %s", XML_ErrorString(error));
}

static ferry_status read_document(cursor *c, const xml_format *format, assembly *into)
{
    parse *p = calloc(1, sizeof *p);
    if (!p)
        return fail(FERRY_NO_MEMORY, "no memory to read XML");
    xml_reader *r = &p->reader;
    p->format = format;
    p->start = r->place = c->place;
    p->expat = XML_ParserCreate("UTF-8");
    r->own = calloc(1, format->own_size);
    r->top = r->levels;
    r->top->numa_node = r->top->gpu = NO_INDEX;
    ferry_status status = p->expat && r->own ? machine_create(0, &r->part)
                                             : fail(FERRY_NO_MEMORY, "no memory to read XML");
    if (status == FERRY_OK)
        status = run_expat(p, c->at);
    status = assembly_take(into, r->part, p->start, status);
    scan_to(c, c->at + p->size);
    XML_ParserFree(p->expat);
    free(r->own);
    free(p);
    return status;
}

/* Not libvirt's <topology sockets=...>, nor a tag that a sentence mentions. */
static bool starts_document(const char *text, const char *root)
{
    if (!take_prefix(&text, "<") || !take_prefix(&text, root))
        return false;
    if (take_prefix(&text, ">"))
        return text[strspn(text, " \t\n")] == '<';
    size_t blanks = strspn(text, " \t\n");
    return blanks > 0 && strncmp(text + blanks, "version", 7) == 0;
}

ferry_status xml_read(cursor text, const xml_format *format, assembly *into)
{
    for (const char *tag = text.at; (tag = strchr(tag, '<'));) {
        if (!starts_document(tag, format->root)) {
            tag++;
            continue;
        }
        scan_to(&text, tag);
        TRY(read_document(&text, format, into));
        tag = text.at;
    }
    return FERRY_OK;
}
