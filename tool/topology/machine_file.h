/* The machine file's fields, listed once for writing and for reading. */
#ifndef FERRY_TOOL_TOPOLOGY_MACHINE_FILE_H
#define FERRY_TOOL_TOPOLOGY_MACHINE_FILE_H

#include "tool/topology/machine.h"

#define MACHINE_FILE_KEY "gpuferry_machine"
enum { MACHINE_FILE_VERSION = 1 };

/* A field that is unknown is left out. */
typedef enum field_type {
    FIELD_END,
    FIELD_NAME,    /* char[NAME_SIZE] */
    FIELD_ADDRESS, /* char[PCI_ADDRESS_SIZE] */
    FIELD_INDEX,   /* int */
    FIELD_COUNT,   /* unsigned */
    FIELD_REAL,    /* double */
    FIELD_FLAG,    /* bool */
    FIELD_ANSWER,
    FIELD_LABEL,
    FIELD_PATH, /* link_kind */
    FIELD_PCI_KIND
} field_type;

typedef struct file_field {
    const char *key;
    field_type type;
    size_t offset;
} file_field;

extern const file_field gpu_fields[], nic_fields[], pci_fields[], pair_fields[], rate_fields[];
extern const char *const pci_kind_names[PCI_DEVICE + 1];

#endif
