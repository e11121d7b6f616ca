/* AMD's OpenCL gives a PCI address without its domain. The kernel's files have the rest. */
#ifndef FERRY_BACKEND_OPENCL_AMD_DOMAIN_H
#define FERRY_BACKEND_OPENCL_AMD_DOMAIN_H

#include <stdbool.h>
#include <stddef.h>

typedef struct amd_location {
    unsigned bus, device, function;
    /* In a virtual machine, cards often differ in their domain alone. */
    size_t twin_count; /* of the driver's devices at this location, this one included */
    size_t twin_index; /* this one's place among them, in the driver's order */
    bool reordered;    /* a setting may have changed the driver's order */
} amd_location;

/* False where the domain cannot be told. `sysfs` is "/sys", except in tests. */
bool amd_find_domain(const char *sysfs, const amd_location *where, unsigned *domain);

#endif
