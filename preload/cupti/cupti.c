#include "preload/cupti/cupti.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

#define FILE_NAME "libcupti.so"
enum { OLDEST_MAJOR = 11 };

cupti_functions cupti;

/* The program's libraries. They are listed first, since dlopen() must not run during the walk. */
typedef struct clues {
    char loaded[PATH_MAX];   /* CUPTI itself */
    char packages[PATH_MAX]; /* the folder of Python's packages */
    char runtime[PATH_MAX];  /* the folder of the CUDA runtime */
} clues;

static void keep_folder(char folder[PATH_MAX], const char *path, const char *end)
{
    snprintf(folder, PATH_MAX, "%.*s", (int)(end - path), path);
}

static int note_library(struct dl_phdr_info *library, size_t size, void *argument)
{
    (void)size;
    static const char packages[] = "-packages/";
    clues *found = argument;
    const char *path = library->dlpi_name;
    const char *part;
    if (strstr(path, "/libcupti"))
        snprintf(found->loaded, sizeof found->loaded, "%s", path);
    if ((part = strstr(path, packages)) && (!*found->packages || strstr(part, "/libcu")))
        keep_folder(found->packages, path, part + strlen(packages));
    if ((part = strstr(path, "/libcudart")))
        keep_folder(found->runtime, path, part);
    return 0;
}

static bool open_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        return false;
    bool whole = true;
#define RESOLVE(name, ...)                             \
    {                                                  \
        void *address = dlsym(library, "cupti" #name); \
        memcpy(&cupti.name, &address, sizeof address); \
        whole &= address != NULL;                      \
    }
    CUPTI_FUNCTIONS(RESOLVE)
    if (!whole)
        dlclose(library);
    return whole;
}

static bool open_under(const char *folder, const char *pattern, int major)
{
    char path[PATH_MAX];
    glob_t matches;
    if (!folder || !*folder)
        return false;
    snprintf(path, sizeof path, "%s/%s/" FILE_NAME ".%d*", folder, pattern, major);
    if (glob(path, GLOB_BRACE, NULL, &matches) != 0)
        return false;
    bool opened = false;
    for (size_t i = 0; i < matches.gl_pathc && !opened; i++)
        opened = open_library(matches.gl_pathv[i]);
    globfree(&matches);
    return opened;
}

static bool open_shipped(const clues *found, int major)
{
    return open_under(found->packages, "{nvidia/*/lib,torch/lib}", major) ||
           open_under(found->runtime, ".", major);
}

static bool open_installed(int major)
{
    char name[32];
    snprintf(name, sizeof name, FILE_NAME ".%d", major);
    if (open_library(name))
        return true;
    const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), getenv("CONDA_PREFIX"),
                           "/usr/local/cuda", "/opt/cuda"};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (open_under(roots[i], "{lib64,lib,extras/CUPTI/lib64}", major))
            return true;
    return false;
}

ferry_status cupti_load(int driver_version)
{
    const char *chosen = getenv("GPUFERRY_CUPTI");
    if (chosen && *chosen)
        return open_library(chosen)
                   ? FERRY_OK
                   : fail(FERRY_NOT_FOUND, "GPUFERRY_CUPTI names %s, which is no usable CUPTI",
                          chosen);
    clues found = {0};
    dl_iterate_phdr(note_library, &found);
    if (*found.loaded && open_library(found.loaded))
        return FERRY_OK;
    /* CUPTI does not start on a driver of an older major version. */
    for (int major = driver_version / 1000; major >= OLDEST_MAJOR; major--)
        if (open_shipped(&found, major))
            return FERRY_OK;
    for (int major = driver_version / 1000; major >= OLDEST_MAJOR; major--)
        if (open_installed(major))
            return FERRY_OK;
    if (open_library(FILE_NAME))
        return FERRY_OK;
    return fail(FERRY_NOT_FOUND,
                "no CUPTI was found; install it with the CUDA toolkit or as "
                "nvidia-cuda-cupti, or set GPUFERRY_CUPTI to " FILE_NAME "'s path");
}

ferry_status cupti_check(uint32_t result, const char *call)
{
    if (result == PTI_SUCCESS)
        return FERRY_OK;
    if (result == PTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
        return fail(FERRY_UNSUPPORTED, "another profiler is attached, and CUPTI allows only one");
    const char *name = NULL;
    if (cupti.GetResultString(result, &name) != PTI_SUCCESS || !name)
        name = "an unknown error";
    return fail(FERRY_DRIVER_ERROR, "%s failed with %s (%u)", call, name, (unsigned)result);
}
