/* Writing the machine file: JSON with one item a line, so that it compares and edits well. */
#include "tool/topology/machine_file.h"

#include <jansson.h>

#include "base/error.h"
#include "tool/common/output.h"

#define GPU(member) offsetof(machine_gpu, member)
const file_field gpu_fields[] = {
    {"name", FIELD_NAME, GPU(name)},
    {"alias", FIELD_NAME, GPU(alias)},
    {"model", FIELD_NAME, GPU(model)},
    {"uuid", FIELD_NAME, GPU(uuid)},
    {"pci", FIELD_ADDRESS, GPU(pci)},
    {"cpus", FIELD_NAME, GPU(cpus)},
    {"number", FIELD_INDEX, GPU(number)},
    {"numa_node", FIELD_INDEX, GPU(numa_node)},
    {"pci_node", FIELD_INDEX, GPU(pci_node)},
    {"compute_capability", FIELD_COUNT, GPU(compute_capability)},
    {"switch_links", FIELD_COUNT, GPU(switch_links)},
    {"gpudirect", FIELD_ANSWER, GPU(gpudirect)},
    {"host_link_gbps", FIELD_REAL, GPU(host_link_gbps)},
    {"to_host_gbps", FIELD_REAL, GPU(host_gbps[TO_HOST])},
    {"from_host_gbps", FIELD_REAL, GPU(host_gbps[FROM_HOST])},
    {"loaded_to_host_gbps", FIELD_REAL, GPU(loaded_host_gbps[TO_HOST])},
    {"loaded_from_host_gbps", FIELD_REAL, GPU(loaded_host_gbps[FROM_HOST])},
    {"round_trip_gbps", FIELD_REAL, GPU(round_trip.gbps)},
    {"round_trip_latency_us", FIELD_REAL, GPU(round_trip.latency_us)},
    {0},
};

const file_field nic_fields[] = {
    {"name", FIELD_NAME, offsetof(machine_nic, name)},
    {"pci", FIELD_ADDRESS, offsetof(machine_nic, pci)},
    {"numa_node", FIELD_INDEX, offsetof(machine_nic, numa_node)},
    {"pci_node", FIELD_INDEX, offsetof(machine_nic, pci_node)},
    {"rdma", FIELD_ANSWER, offsetof(machine_nic, rdma)},
    {0},
};

const file_field pci_fields[] = {
    {"kind", FIELD_PCI_KIND, offsetof(pci_node, kind)},
    {"parent", FIELD_INDEX, offsetof(pci_node, parent)},
    {"numa_node", FIELD_INDEX, offsetof(pci_node, numa_node)},
    {"address", FIELD_ADDRESS, offsetof(pci_node, address)},
    {"generation", FIELD_COUNT, offsetof(pci_node, current.generation)},
    {"width", FIELD_COUNT, offsetof(pci_node, current.width)},
    {"max_generation", FIELD_COUNT, offsetof(pci_node, maximum.generation)},
    {"max_width", FIELD_COUNT, offsetof(pci_node, maximum.width)},
    {"nominal_gbps", FIELD_REAL, offsetof(pci_node, nominal_gbps)},
    {0},
};

const file_field pair_fields[] = {
    {"link", FIELD_LABEL, offsetof(machine_pair, link)},
    {"pcie_path", FIELD_PATH, offsetof(machine_pair, pcie_path)},
    {"link_gbps", FIELD_REAL, offsetof(machine_pair, link_gbps)},
    {"peer_access", FIELD_ANSWER, offsetof(machine_pair, peer_access)},
    {0},
};

const file_field rate_fields[] = {
    {"gbps", FIELD_REAL, offsetof(route_rate, gbps)},
    {"latency_us", FIELD_REAL, offsetof(route_rate, latency_us)},
    {"bidir_gbps", FIELD_REAL, offsetof(route_rate, loaded_gbps[TRAFFIC_BIDIR])},
    {"ring_gbps", FIELD_REAL, offsetof(route_rate, loaded_gbps[TRAFFIC_RING])},
    {"all_to_all_gbps", FIELD_REAL, offsetof(route_rate, loaded_gbps[TRAFFIC_ALL_TO_ALL])},
    {"broken", FIELD_FLAG, offsetof(route_rate, broken)},
    {0},
};

const char *const pci_kind_names[] = {"host-bridge", "port", "switch", "device"};

/* Text that is not UTF-8 keeps its ASCII. */
static json_t *text_to_json(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    char plain[NOTE_SIZE];
    snprintf(plain, sizeof plain, "%s", text);
    for (char *c = plain; *c; c++)
        if ((unsigned char)*c >= 0x80)
            *c = '?';
    return json_string(plain);
}

static json_t *label_to_json(link_label label)
{
    return label.kind == LINK_UNKNOWN ? json_null() : json_string(link_name(label).text);
}

/* JSON's null for an unknown value, and NULL if memory runs out. */
static json_t *field_to_json(field_type type, const void *value)
{
    switch (type) {
    case FIELD_NAME:
    case FIELD_ADDRESS:
        return *(const char *)value ? text_to_json(value) : json_null();
    case FIELD_INDEX:
        return *(const int *)value != NO_INDEX ? json_integer(*(const int *)value) : json_null();
    case FIELD_COUNT:
        return *(const unsigned *)value ? json_integer(*(const unsigned *)value) : json_null();
    case FIELD_REAL:
        return *(const double *)value > 0 ? json_real(*(const double *)value) : json_null();
    case FIELD_FLAG:
        return *(const bool *)value ? json_true() : json_null();
    case FIELD_ANSWER:
        return *(const answer *)value ? json_boolean(*(const answer *)value == ANSWER_YES)
                                      : json_null();
    case FIELD_LABEL:
        return label_to_json(*(const link_label *)value);
    case FIELD_PATH:
        return label_to_json((link_label){.kind = *(const link_kind *)value});
    default:
        return json_string(pci_kind_names[*(const pci_kind *)value]);
    }
}

/*
 * Takes ownership of the object and the value. NULL if memory runs out. A null or empty value is
 * left out.
 */
static json_t *with(json_t *object, const char *key, json_t *value)
{
    if (json_is_null(value) || (json_is_object(value) && json_object_size(value) == 0))
        json_decref(value);
    else if (json_object_set_new(object, key, value) != 0) {
        json_decref(object);
        return NULL;
    }
    return object;
}

static json_t *with_fields(json_t *object, const file_field *fields, const void *record)
{
    for (; fields->key; fields++)
        object = with(object, fields->key,
                      field_to_json(fields->type, (const char *)record + fields->offset));
    return object;
}

static json_t *gpu_item(const machine *m, size_t index)
{
    return with_fields(json_object(), gpu_fields, &m->gpus[index]);
}

static json_t *pci_item(const machine *m, size_t index)
{
    return with_fields(json_object(), pci_fields, &m->pci_nodes[index]);
}

static json_t *note_item(const machine *m, size_t index)
{
    return text_to_json(m->notes[index]);
}

static json_t *nic_item(const machine *m, size_t index)
{
    json_t *paths = json_array();
    for (size_t gpu = 0; gpu < m->gpu_count; gpu++) {
        if (json_array_append_new(paths, field_to_json(FIELD_PATH, &m->nics[index].paths[gpu])) !=
            0) {
            json_decref(paths);
            return NULL;
        }
    }
    return with(with_fields(json_object(), nic_fields, &m->nics[index]), "paths", paths);
}

static json_t *pair_item(const machine *m, size_t index)
{
    size_t src = index / (m->gpu_count - 1);
    size_t dst = index % (m->gpu_count - 1);
    dst += dst >= src;
    const machine_pair *pair = machine_pair_at(m, src, dst);
    json_t *measured = json_object();
    for (ferry_route route = FERRY_ROUTE_LOCAL; (int)route < ROUTE_COUNT; route++)
        measured = with(measured, route_name(route),
                        with_fields(json_object(), rate_fields, &pair->measured[route]));
    json_t *ends = json_pack("{s:i, s:i}", "src", (int)src, "dst", (int)dst);
    return with(with_fields(ends, pair_fields, pair), "measured", measured);
}

static ferry_status write_list(FILE *stream, const char *key, const machine *m, size_t count,
                               json_t *(*item_at)(const machine *, size_t))
{
    fprintf(stream, ",\n\"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        json_t *item = item_at(m, i);
        if (!item)
            return fail(FERRY_NO_MEMORY, "no memory for the machine file");
        fputs(i ? ",\n  " : "\n  ", stream);
        json_dumpf(item, stream, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
        json_decref(item);
    }
    fputs("\n]", stream);
    return FERRY_OK;
}

static ferry_status write_machine(FILE *stream, const void *content)
{
    const machine *m = content;
    fprintf(stream, "{\"" MACHINE_FILE_KEY "\": %d,\n\"bus_order\": %s", MACHINE_FILE_VERSION,
            m->bus_order ? "true" : "false");
    if (m->rank_order)
        fputs(",\n\"rank_order\": true", stream);
    TRY(write_list(stream, "pci_nodes", m, m->pci_node_count, pci_item));
    TRY(write_list(stream, "gpus", m, m->gpu_count, gpu_item));
    TRY(write_list(stream, "nics", m, m->nic_count, nic_item));
    TRY(write_list(stream, "pairs", m, m->gpu_count * m->gpu_count - m->gpu_count, pair_item));
    TRY(write_list(stream, "notes", m, m->note_count, note_item));
    fputs("}\n", stream);
    return FERRY_OK;
}

ferry_status machine_save(const machine *m, const char *path)
{
    return output_write(path, write_machine, m);
}
