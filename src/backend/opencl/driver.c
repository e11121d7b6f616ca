#include "backend/opencl/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

opencl_driver cl;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static char load_problem[ERROR_TEXT_SIZE];

static void resolve(void *library, const char *symbol, void *member)
{
    void *address = dlsym(library, symbol);
    if (!address)
        snprintf(load_problem, sizeof load_problem,
                 "the OpenCL loader predates OpenCL 1.2: it lacks %s", symbol);
    memcpy(member, &address, sizeof address);
}

static void load(void)
{
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
    if (!library) {
        snprintf(load_problem, sizeof load_problem, "no OpenCL loader is installed (%s)",
                 dlerror());
        return;
    }
#define RESOLVE(member) resolve(library, "cl" #member, &cl.member);
    OPENCL_FUNCTIONS(RESOLVE)
}

ferry_status opencl_driver_load(void)
{
    pthread_once(&load_once, load);
    return *load_problem ? fail(FERRY_NOT_FOUND, "%s", load_problem) : FERRY_OK;
}

static const char *error_name(cl_int result)
{
#define NAMED(code) \
    case code:      \
        return #code
    switch (result) {
        NAMED(CL_DEVICE_NOT_FOUND);
        NAMED(CL_DEVICE_NOT_AVAILABLE);
        NAMED(CL_COMPILER_NOT_AVAILABLE);
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAMED(CL_OUT_OF_RESOURCES);
        NAMED(CL_OUT_OF_HOST_MEMORY);
        NAMED(CL_MEM_COPY_OVERLAP);
        NAMED(CL_BUILD_PROGRAM_FAILURE);
        NAMED(CL_MAP_FAILURE);
        NAMED(CL_MISALIGNED_SUB_BUFFER_OFFSET);
        NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        NAMED(CL_INVALID_VALUE);
        NAMED(CL_INVALID_DEVICE);
        NAMED(CL_INVALID_CONTEXT);
        NAMED(CL_INVALID_COMMAND_QUEUE);
        NAMED(CL_INVALID_MEM_OBJECT);
        NAMED(CL_INVALID_EVENT);
        NAMED(CL_INVALID_OPERATION);
        NAMED(CL_INVALID_BUFFER_SIZE);
    default:
        return "an OpenCL error";
    }
}

ferry_status opencl_check(cl_int result, const char *call)
{
    if (result == CL_SUCCESS)
        return FERRY_OK;
    bool no_memory = result == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                     result == CL_OUT_OF_HOST_MEMORY || result == CL_INVALID_BUFFER_SIZE;
    return fail(no_memory ? FERRY_NO_MEMORY : FERRY_DRIVER_ERROR, "%s failed with %s (%d)", call,
                error_name(result), result);
}
