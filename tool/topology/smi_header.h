/* Finding the head of a table that nvidia-smi, rocm-smi, amd-smi or xpu-smi printed. */
#ifndef FERRY_TOOL_TOPOLOGY_SMI_HEADER_H
#define FERRY_TOOL_TOPOLOGY_SMI_HEADER_H

#include "tool/topology/scan.h"

typedef struct smi_header {
    origin place;
    word labels[MAX_GPUS + MAX_NICS]; /* the GPUs', then the NICs' */
    size_t gpu_count;
    size_t nic_count;
    size_t affinity_columns;
    bool over_limit;
} smi_header;

/* Reads what could be a header at the cursor, and moves past it. Only its rows can confirm it. */
bool smi_read_header(cursor *c, smi_header *header);

/* The next label. "GPU 0/1" becomes "GPU0/1", and labels that lost their tabs come apart. */
word smi_scan_label(cursor *c);

/*
 * Moves past the next row label if it is one of `count` labels from `first`, and gives its index.
 * Skips a log's prefixes and the rest of the last row, but never another label. Else NO_INDEX.
 */
int smi_seek_row(cursor *c, const smi_header *header, size_t first, size_t count);

#endif
