/*
 * Device memory in other processes. A handle leads to the exporter's memfd through /proc, and an
 * importer holds a shared lock on that file, by which the exporter sees who still has it open.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fake_cuda/faults.h"
#include "fake_cuda/memory.h"

typedef struct ticket {
    uint64_t inode; /* tells the allocation from a later one with its address or descriptor */
    uint64_t size;
    int32_t process, file, device;
} ticket;

_Static_assert(sizeof(ticket) <= sizeof(CUipcMemHandle), "a ticket fits a handle");

static uint64_t inode_of(int file)
{
    struct stat about;
    return fstat(file, &about) == 0 ? about.st_ino : 0;
}

/* An address inside an allocation gives the handle of all of it. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    ENTER();
    CUcontext context = NULL;
    CHECK(context_current(&context));
    const region *memory = region_at(address);
    REQUIRE(memory && memory->kind == REGION_DEVICE, CUDA_ERROR_INVALID_VALUE);
    ticket made;
    memset(&made, 0, sizeof made);
    made.inode = inode_of(memory->file);
    made.size = memory->size;
    made.process = getpid();
    made.file = memory->file;
    made.device = driver.physical[memory->device];
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &made, sizeof made);
    return CUDA_SUCCESS;
}

static CUresult open_backing(const ticket *given, int *file)
{
    char path[64];
    struct stat about;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", given->process, given->file);
    REQUIRE(stat(path, &about) == 0 && about.st_ino == given->inode &&
                (uint64_t)about.st_size == given->size,
            CUDA_ERROR_INVALID_HANDLE);
    *file = open(path, O_RDWR | O_CLOEXEC);
    REQUIRE(*file >= 0, ERROR_MAP_FAILED);
    flock(*file, LOCK_SH);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    ENTER();
    CUcontext context = NULL;
    ticket given;
    memcpy(&given, &handle, sizeof given);
    CHECK(context_current(&context));
    REQUIRE(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(given.inode, CUDA_ERROR_INVALID_HANDLE);
    given.device = device_of_physical(given.device); /* it may be hidden from this process */
    REQUIRE(given.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(given.device == context->device || peer_possible(context->device, given.device),
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    REQUIRE(!fault_fires_onward(FAULT_IPC_OPEN, context->device), ERROR_MAP_FAILED);

    region *open = region_imported(given.inode, context->device);
    if (open) {
        REQUIRE(open->context == context, ERROR_ALREADY_MAPPED);
        open->opens++;
        *address = open->base;
        return CUDA_SUCCESS;
    }
    region initial = {.kind = REGION_IMPORTED,
                      .size = given.size,
                      .device = given.device,
                      .context = context,
                      .inode = given.inode,
                      .opens = 1};
    CHECK(open_backing(&given, &initial.file));
    return region_map(initial, address);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    ENTER();
    CUcontext context = NULL;
    CHECK(context_current(&context));
    region *memory = region_at(address);
    REQUIRE(memory && memory->kind == REGION_IMPORTED && memory->base == address &&
                memory->context == context,
            CUDA_ERROR_INVALID_VALUE);
    if (--memory->opens == 0)
        region_destroy(memory);
    return CUDA_SUCCESS;
}

void ipc_note_unmapping(const region *memory)
{
    if (memory->kind == REGION_IMPORTED) {
        flock(memory->file, LOCK_UN); /* a child that is being spawned may share the descriptor */
    } else if (flock(memory->file, LOCK_EX | LOCK_NB) != 0) {
        driver.counters.freed_while_imported++;
        memset(memory->bytes, 0xDD, memory->size);
    }
}
