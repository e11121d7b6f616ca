/* The unified address space. Everything here needs the driver's lock. */
#ifndef FAKE_CUDA_MEMORY_H
#define FAKE_CUDA_MEMORY_H

#include "fake_cuda/state.h"

typedef enum region_kind {
    REGION_DEVICE,
    REGION_IMPORTED,
    REGION_POOL,
    REGION_VIRTUAL,
    REGION_MANAGED,
    REGION_PINNED,
    REGION_REGISTERED
} region_kind;

/*
 * A range of device addresses, which fault on the host, and a second range that really holds their
 * bytes.
 */
typedef struct reservation {
    CUdeviceptr base;
    unsigned char *shadow;
    size_t size;
} reservation;

struct CUmemPoolHandle_st {
    object header;
    CUdevice device;
    uint32_t access; /* a bit for each device */
};

typedef struct region {
    struct region *next;
    region_kind kind;
    CUdeviceptr base;
    size_t size;
    unsigned char *bytes;
    reservation range; /* several virtual regions may share one */
    int file;          /* the memfd behind device, imported and pool memory; otherwise -1 */
    CUdevice device;
    CUcontext context; /* NULL for pool and virtual memory */
    CUmemoryPool pool;
    uint32_t access; /* virtual memory: a bit for each device */
    unsigned long long id;
    /* Imported memory, whose `device` is the exporter's and whose `context` the importer's. */
    uint64_t inode;
    unsigned opens;
} region;

static inline void *as_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static inline bool region_on_host(const region *memory)
{
    return !memory || memory->kind == REGION_PINNED || memory->kind == REGION_REGISTERED;
}

/* Where the host finds the byte at `address`. A NULL region is pageable memory. */
static inline unsigned char *region_bytes(const region *memory, CUdeviceptr address)
{
    return memory ? memory->bytes + (address - memory->base) : as_pointer(address);
}

CUresult reservation_create(size_t size, size_t alignment, reservation *range);
void reservation_destroy(reservation range);

/* A memfd of `size` bytes, which takes memory only as it is written; -1 on failure. */
int backing_create(size_t size);

/* Fails if the device is full, or an allocation fault says so. */
CUresult device_admit(CUdevice device, size_t size);

/* Backs and adds a region of device or pool memory, given its kind, size and owners. */
CUresult region_allocate(region initial, CUdeviceptr *address);

/* Maps and adds a region whose file is open, and takes that over even on failure. */
CUresult region_map(region initial, CUdeviceptr *address);

void region_add(region initial);
void region_destroy(region *memory);
void regions_destroy_all(CUcontext context);

/* The region that holds `address`, or any part of the range; NULL if none does. */
region *region_at(CUdeviceptr address);
region *region_overlapping(CUdeviceptr address, size_t size);

/* The import of that file by any context on `device`; NULL if there is none. */
region *region_imported(uint64_t inode, CUdevice device);

/* For a region with a file. Memory that is still imported is counted, and overwritten. */
void ipc_note_unmapping(const region *memory);

/* Whether the range, which starts in `memory`, lies wholly in memory that its owner can use. */
bool region_covers(const region *memory, CUdeviceptr address, size_t size);

/* Whether kernels and copy engines of `context` can address it directly. */
bool region_reachable(const region *memory, CUcontext context);

/* Copies of all the regions that it can, for free(). */
region *regions_reachable(CUcontext context, size_t *count);

/* Applies access descriptions to a set of devices, for memory that lives on `owner`. */
CUresult access_update(uint32_t *access, CUdevice owner, const CUmemAccessDesc *grants,
                       size_t count);
CUresult access_query(uint32_t access, const CUmemLocation *location, CUmemAccess_flags *flags);

#endif
