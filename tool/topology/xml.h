/* What the readers of NCCL's and hwloc's XML share: the parse, and a PCI tree with GPUs in it. */
#ifndef FERRY_TOOL_TOPOLOGY_XML_H
#define FERRY_TOOL_TOPOLOGY_XML_H

#include "tool/topology/readers.h"

enum { MAX_XML_DEPTH = 128 };

/* An open element. */
typedef struct xml_level {
    bool is_pci; /* it stands for `node` */
    pci_node node;
    int kept;      /* its index in the machine, once something needs it */
    int numa_node; /* these two are inherited */
    int gpu;       /* the draft that it describes, or lies within */
} xml_level;

typedef struct gpu_draft {
    machine_gpu gpu;
    int number;     /* from the file, or NO_INDEX */
    int precedence; /* of that number: a higher one replaces it */
    int index;      /* in the machine, after xml_place_gpus(); NO_INDEX if left out */
} gpu_draft;

typedef struct xml_reader {
    machine *part;
    origin place; /* of the element being read */
    xml_level levels[MAX_XML_DEPTH + 1];
    xml_level *top;
    gpu_draft drafts[MAX_GPUS];
    size_t draft_count;
    void *own; /* the format's zeroed state */
} xml_reader;

/* The callbacks' failures get the file and line put before them. */
typedef struct xml_format {
    const char *root;
    size_t own_size;
    ferry_status (*open)(xml_reader *r, const char *element, const char **attributes);
    ferry_status (*close)(xml_reader *r, const char *element); /* these two may be NULL */
    ferry_status (*text)(xml_reader *r, const char *text, size_t length);
    ferry_status (*finish)(xml_reader *r);
} xml_format;

/* Reads each document of the format in the text. It starts at the root, so no DTD takes effect. */
ferry_status xml_read(cursor text, const xml_format *format, assembly *into);

/* "" if it is missing. */
const char *xml_attribute(const char **attributes, const char *name);

/* Makes the open element a node of the tree. */
pci_node *xml_set_node(xml_reader *r, pci_kind kind, const char *address);

/* The innermost open element that is a node, or NULL. */
xml_level *xml_enclosing_node(xml_reader *r);

/* Makes the enclosing node a GPU, unless it is one. */
ferry_status xml_draft_gpu(xml_reader *r, gpu_draft **draft);

/* A NIC at the enclosing node. A better `name` replaces the address that first names it. */
ferry_status xml_add_nic(xml_reader *r, const char *name, answer rdma);

/* Numbers the GPUs. Where the file numbers some, the others are left out. Derives PCIe paths. */
ferry_status xml_place_gpus(xml_reader *r);

/* Gives both directions of a pair a fabric link. */
void xml_join(xml_reader *r, size_t a, size_t b, link_label label, double gbps);

#endif
