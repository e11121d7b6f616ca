#include "tool/topology/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"

ferry_status machine_set_gpu_count(machine *m, size_t gpu_count)
{
    if (gpu_count > MAX_GPUS)
        return fail(FERRY_BAD_FILE, "%zu GPUs are more than the limit of %d", gpu_count, MAX_GPUS);
    if (gpu_count == 0)
        return FERRY_OK;
    m->gpus = calloc(gpu_count, sizeof *m->gpus);
    m->pairs = calloc(gpu_count * gpu_count, sizeof *m->pairs);
    if (!m->gpus || !m->pairs)
        return fail(FERRY_NO_MEMORY, "no memory for a machine of %zu GPUs", gpu_count);
    m->gpu_count = gpu_count;
    for (size_t i = 0; i < gpu_count; i++)
        m->gpus[i] = UNKNOWN_GPU;
    return FERRY_OK;
}

ferry_status machine_create(size_t gpu_count, machine **out)
{
    machine *m = calloc(1, sizeof *m);
    if (!m)
        return fail(FERRY_NO_MEMORY, "no memory for a machine");
    ferry_status status = machine_set_gpu_count(m, gpu_count);
    if (status == FERRY_OK)
        *out = m;
    else
        machine_free(m);
    return status;
}

void machine_free(machine *m)
{
    if (!m)
        return;
    free(m->gpus);
    free(m->pairs);
    free(m->nics);
    free(m->pci_nodes);
    free(m);
}

ferry_status machine_add_nic(machine *m, const char *name, machine_nic **nic)
{
    if (m->nic_count == MAX_NICS)
        return fail(FERRY_BAD_FILE, "there are more NICs than the limit of %d", MAX_NICS);
    if (!array_reserve(&m->nics, &m->nic_capacity, m->nic_count + 1, sizeof *m->nics))
        return fail(FERRY_NO_MEMORY, "no memory for a NIC");
    *nic = &m->nics[m->nic_count++];
    **nic = (machine_nic){.numa_node = NO_INDEX, .pci_node = NO_INDEX};
    snprintf((*nic)->name, NAME_SIZE, "%s", name);
    return FERRY_OK;
}

ferry_status machine_add_pci_node(machine *m, const pci_node *node, int *index)
{
    if (m->pci_node_count == MAX_PCI_NODES)
        return fail(FERRY_BAD_FILE, "there are more PCI devices than the limit of %d",
                    MAX_PCI_NODES);
    if (!array_reserve(&m->pci_nodes, &m->pci_node_capacity, m->pci_node_count + 1, sizeof *node))
        return fail(FERRY_NO_MEMORY, "no memory for a PCI device");
    *index = (int)m->pci_node_count++;
    m->pci_nodes[*index] = *node;
    return FERRY_OK;
}

void machine_note(machine *m, const char *format, ...)
{
    if (m->note_count == MAX_NOTES)
        return;
    char *note = m->notes[m->note_count];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, NOTE_SIZE, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < m->note_count; i++)
        if (strcmp(m->notes[i], note) == 0)
            return;
    m->note_count++;
}

int machine_find_gpu(const machine *m, const char *name)
{
    for (size_t i = 0; name[0] && i < m->gpu_count; i++)
        if (strcmp(m->gpus[i].name, name) == 0 || strcmp(m->gpus[i].alias, name) == 0)
            return (int)i;
    return NO_INDEX;
}

int machine_find_gpu_at(const machine *m, const char *pci)
{
    for (size_t i = 0; pci[0] && i < m->gpu_count; i++)
        if (strcmp(m->gpus[i].pci, pci) == 0)
            return (int)i;
    return NO_INDEX;
}
