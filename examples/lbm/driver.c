#include "driver.h"

#include <dlfcn.h>
#include <string.h>

#include "check.h"

void driver_find(const char *library, const char *name, void *function)
{
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    void *address = handle ? dlsym(handle, name) : NULL;
    if (!address)
        stop(EXIT_FAULT, "%s", dlerror());
    memcpy(function, &address, sizeof address);
}
