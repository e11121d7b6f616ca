#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

void log_line(log_level enabled, log_level level, const char *format, ...)
{
    if (level > enabled)
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "gpuferry: %s\n", text);
}
