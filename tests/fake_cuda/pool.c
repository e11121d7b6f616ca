/* The stream-ordered allocator. */
#include "fake_cuda/memory.h"
#include "fake_cuda/stream.h"

static struct CUmemPoolHandle_st default_pools[MAX_DEVICES];

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    ENTER();
    REQUIRE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            CUDA_ERROR_INVALID_VALUE);
    CHECK(device_check(properties->location.id));
    *pool = object_create(sizeof **pool, NULL);
    (*pool)->device = properties->location.id;
    (*pool)->access = 1U << properties->location.id;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    ENTER();
    CHECK(object_check(pool));
    REQUIRE(pool != &default_pools[pool->device], CUDA_ERROR_INVALID_VALUE);
    object_destroy(&pool->header);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *grants, size_t count)
{
    ENTER();
    driver.counters.pool_grants++;
    CHECK(object_check(pool));
    uint32_t access = pool->access;
    CHECK(access_update(&access, pool->device, grants, count));
    REQUIRE(access >> pool->device & 1, CUDA_ERROR_INVALID_DEVICE);
    pool->access = access;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags *flags, CUmemoryPool pool, CUmemLocation *location)
{
    ENTER();
    CHECK(object_check(pool));
    return access_query(pool->access, location, flags);
}

static CUresult allocate(CUdeviceptr *address, size_t size, CUmemoryPool pool)
{
    return region_allocate(
        (region){.kind = REGION_POOL, .size = size, .device = pool->device, .pool = pool}, address);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    ENTER();
    CHECK(stream_resolve(&stream));
    CUdevice device = stream->header.context->device;
    default_pools[device].device = device;
    default_pools[device].access |= 1U << device;
    return allocate(address, size, &default_pools[device]);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream)
{
    ENTER();
    CHECK(stream_resolve(&stream));
    CHECK(object_check(pool));
    return allocate(address, size, pool);
}

static bool step_free(operation *op)
{
    region *memory = region_at(op->freed);
    if (memory)
        region_destroy(memory);
    return true;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    ENTER();
    CHECK(stream_resolve(&stream));
    const region *memory = region_at(address);
    REQUIRE(memory && memory->base == address &&
                (memory->kind == REGION_POOL || memory->kind == REGION_DEVICE),
            CUDA_ERROR_INVALID_VALUE);
    stream_submit(stream, &(operation){.step = step_free, .freed = address});
    return CUDA_SUCCESS;
}
