#include "tool/bench/ranks/launcher.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

enum { SIZE_UNTOLD = -1 };

/* 0 without a launcher. PMIx gives only the rank, and Slurm then adds the size. */
static long announced_size(void)
{
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    if (!size)
        size = getenv("PMI_SIZE");
    if (!size && getenv("PMIX_RANK")) {
        size = getenv("SLURM_STEP_NUM_TASKS");
        if (!size)
            return SIZE_UNTOLD;
    }
    return size ? strtol(size, NULL, 10) : 0;
}

bool launched_as_rank(void)
{
    return announced_size() > 1 || announced_size() == SIZE_UNTOLD;
}

/* Unlike SLURM_NTASKS, this variable is not set in a batch script itself. */
bool launched_by_plain_srun(void)
{
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");
    return tasks && strtol(tasks, NULL, 10) > 1 && announced_size() == 0;
}

static ferry_status open_module(void **module)
{
    static const char *const folders[] = {"", "/../lib/gpuferry", "/../lib64/gpuferry"};
    char tool[PATH_MAX];
    char path[PATH_MAX + 64];
    if (!realpath("/proc/self/exe", tool))
        return fail(FERRY_SYSTEM_ERROR, "cannot find the tool's own folder: /proc is missing");
    *strrchr(tool, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        snprintf(path, sizeof path, "%s%s/" LAUNCHER_MODULE, tool, folders[i]);
        if (access(path, F_OK) != 0)
            continue;
        /* Open MPI's plugins look for its symbols in the global scope. */
        *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
        return *module ? FERRY_OK : fail(FERRY_NOT_FOUND, "cannot load MPI: %s", dlerror());
    }
    return fail(FERRY_NOT_FOUND,
                "a launcher started several ranks, but %s has no " LAUNCHER_MODULE
                ": install MPI's development files and build gpuferry again",
                tool);
}

ferry_status launcher_start(const launcher **started, int *rank, int *size, int *local_rank)
{
    void *module;
    setenv("UCX_LOG_FILE", "stderr", 0); /* its default is stdout, where the JSON goes */
    TRY(open_module(&module));
    const launcher *found = dlsym(module, LAUNCHER_SYMBOL);
    if (!found || found->start(rank, size, local_rank) != 0)
        return fail(FERRY_SYSTEM_ERROR, "MPI did not start");
    if (*size < 2 || (announced_size() > 0 && *size != announced_size())) {
        found->finish();
        return fail(FERRY_INVALID,
                    "MPI counts %d rank(s): start two or more, with the launcher of the MPI that "
                    "gpuferry was built with",
                    *size);
    }
    *started = found;
    return FERRY_OK;
}
