#include "check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void stop(int exit_status, const char *format, ...)
{
    char sentence[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    fflush(stdout);
    fprintf(stderr, "lbm: %s\n", sentence);
    _Exit(exit_status); /* the drivers' threads may still be at work */
}

void check(ferry_status status)
{
    bool usage =
        status == FERRY_INVALID || status == FERRY_NOT_FOUND || status == FERRY_UNSUPPORTED;
    if (status != FERRY_OK)
        stop(usage ? EXIT_USAGE : EXIT_FAULT, "%s", ferry_last_error());
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        stop(EXIT_FAULT, "no memory for %zu times %zu bytes", count, size);
    return memory;
}
