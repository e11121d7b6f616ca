#include "backend/opencl/amd_domain.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VENDOR_AMD = 0x1002, CLASS_BRIDGE = 0x06, MAX_CANDIDATES = 64 };

typedef struct candidates {
    unsigned domains[MAX_CANDIDATES];
    size_t count;
} candidates;

static void add(candidates *found, long domain)
{
    if (domain >= 0 && found->count < MAX_CANDIDATES)
        found->domains[found->count++] = (unsigned)domain;
}

/* The number on the line of folder/name that starts with `key`, or -1. */
static long read_number(const char *folder, const char *name, const char *key)
{
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s/%s", folder, name);
    FILE *file = fopen(text, "re");
    long number = -1;
    while (file && number < 0 && fgets(text, sizeof text, file)) {
        if (strncmp(text, key, strlen(key)) == 0)
            number = strtol(text + strlen(key), NULL, 0);
    }
    if (file)
        fclose(file);
    return number;
}

/*
 * The runtime lists its devices in the order of the compute driver's nodes. A node that a container
 * may not use cannot be read, and the runtime leaves it out too.
 */
static void ask_compute_driver(const char *sysfs, const amd_location *where, candidates *found)
{
    long location = where->bus << 8 | where->device << 3 | where->function;
    char nodes[PATH_MAX / 2];
    snprintf(nodes, sizeof nodes, "%s/class/kfd/kfd/topology/nodes", sysfs);
    for (unsigned node = 0; node < 4 * MAX_CANDIDATES; node++) {
        char name[32];
        snprintf(name, sizeof name, "%u/properties", node);
        if (read_number(nodes, name, "simd_count ") > 0 &&
            read_number(nodes, name, "location_id ") == location)
            add(found, read_number(nodes, name, "domain "));
    }
}

/* Returns whether any device at all has this location. */
static bool ask_pci_bus(const char *sysfs, const amd_location *where, candidates *found)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/bus/pci/devices/*:%02x:%02x.%x", sysfs, where->bus,
             where->device, where->function);
    glob_t listed;
    if (glob(pattern, 0, NULL, &listed) != 0)
        return false;
    for (size_t i = 0; i < listed.gl_pathc; i++) {
        const char *folder = listed.gl_pathv[i];
        if (read_number(folder, "vendor", "") == VENDOR_AMD &&
            read_number(folder, "class", "") >> 16 != CLASS_BRIDGE)
            add(found, strtol(strrchr(folder, '/') + 1, NULL, 16));
    }
    globfree(&listed);
    return true;
}

bool amd_find_domain(const char *sysfs, const amd_location *where, unsigned *domain)
{
    candidates found = {0};
    ask_compute_driver(sysfs, where, &found);
    /* With sysfs hidden, domain 0 is the likeliest, and is no other device's address. */
    if (found.count == 0 && !ask_pci_bus(sysfs, where, &found))
        add(&found, 0);
    if (found.count != where->twin_count || (found.count > 1 && where->reordered))
        return false;
    *domain = found.domains[where->twin_index];
    return true;
}
