/* Virtual memory management: addresses and physical memory, obtained apart and then mapped. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fake_cuda/memory.h"

#define GRANULARITY (2 * MIB)

typedef struct physical_memory {
    object header;
    int file;
    size_t size;
    CUdevice device;
} physical_memory;

typedef struct address_range {
    object header;
    struct address_range *next;
    reservation range;
} address_range;

static address_range *ranges;

static address_range *range_holding(CUdeviceptr address, size_t size)
{
    for (address_range *each = ranges; each; each = each->next) {
        size_t offset = address - each->range.base;
        if (!each->header.destroyed && offset < each->range.size &&
            size <= each->range.size - offset)
            return each;
    }
    return NULL;
}

static CUresult check_properties(const CUmemAllocationProp *properties)
{
    REQUIRE(properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            CUDA_ERROR_INVALID_VALUE);
    return device_check(properties->location.id);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags flags)
{
    ENTER();
    (void)flags;
    CHECK(check_properties(properties));
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    ENTER();
    (void)hint;
    REQUIRE(size && size % GRANULARITY == 0 && flags == 0, CUDA_ERROR_INVALID_VALUE);
    reservation range;
    CHECK(reservation_create(size, max_size(alignment, GRANULARITY), &range));
    address_range *added = object_create(sizeof *added, NULL);
    added->range = range;
    added->next = ranges;
    ranges = added;
    *address = range.base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    ENTER();
    address_range *found = range_holding(address, size);
    REQUIRE(found && found->range.size == size && !region_overlapping(address, size),
            CUDA_ERROR_INVALID_VALUE);
    reservation_destroy(found->range);
    object_destroy(&found->header);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER();
    CHECK(check_properties(properties));
    REQUIRE(size % GRANULARITY == 0 && flags == 0, CUDA_ERROR_INVALID_VALUE);
    CHECK(device_admit(properties->location.id, size));
    int file = backing_create(size);
    REQUIRE(file >= 0, CUDA_ERROR_OUT_OF_MEMORY);
    physical_memory *memory = object_create(sizeof *memory, NULL);
    memory->file = file;
    memory->size = size;
    memory->device = properties->location.id;
    *handle = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER();
    physical_memory *memory = as_pointer(handle);
    CHECK(object_check(memory));
    close(memory->file);
    object_destroy(&memory->header);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER();
    const physical_memory *memory = as_pointer(handle);
    CHECK(object_check(memory));
    const address_range *found = range_holding(address, size);
    REQUIRE(found && address % GRANULARITY == 0 && size == memory->size && offset == 0 &&
                flags == 0 && !region_overlapping(address, size),
            CUDA_ERROR_INVALID_VALUE);
    void *bytes = mmap(found->range.shadow + (address - found->range.base), size,
                       PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory->file, 0);
    REQUIRE(bytes != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    region_add((region){.kind = REGION_VIRTUAL,
                        .base = address,
                        .size = size,
                        .bytes = bytes,
                        .range = found->range,
                        .file = -1,
                        .device = memory->device});
    return CUDA_SUCCESS;
}

/* A range must consist of whole mappings. */
static CUresult check_mappings(CUdeviceptr address, size_t size)
{
    while (size) {
        const region *memory = region_at(address);
        REQUIRE(memory && memory->kind == REGION_VIRTUAL && memory->base == address &&
                    memory->size <= size,
                CUDA_ERROR_INVALID_VALUE);
        address += memory->size;
        size -= memory->size;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    ENTER();
    CHECK(check_mappings(address, size));
    for (region *memory; (memory = region_overlapping(address, size));)
        region_destroy(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *grants,
                        size_t count)
{
    ENTER();
    CHECK(check_mappings(address, size));
    for (CUdeviceptr at = address; at < address + size;) {
        region *memory = region_at(at);
        CHECK(access_update(&memory->access, memory->device, grants, count));
        at += memory->size;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
                        CUdeviceptr address)
{
    ENTER();
    const region *memory = region_at(address);
    REQUIRE(memory && memory->kind == REGION_VIRTUAL, CUDA_ERROR_INVALID_VALUE);
    CUmemAccess_flags granted = 0;
    CHECK(access_query(memory->access, location, &granted));
    *flags = granted;
    return CUDA_SUCCESS;
}
