#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char prefixes[] = "KMGT";

bool text_to_size(const char *text, size_t *size)
{
    if (!isdigit((unsigned char)*text))
        return false;
    char *rest;
    errno = 0;
    unsigned long long value = strtoull(text, &rest, 10);
    if (errno)
        return false;

    unsigned shift = 0;
    const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest)) : NULL;
    if (prefix) {
        shift = 10 * (unsigned)(prefix - prefixes + 1);
        rest += strcasecmp(rest + 1, "iB") == 0 ? 2 : 1;
    }
    if ((*rest && strcasecmp(rest, "B") != 0) || value > (SIZE_MAX >> shift))
        return false;
    *size = (size_t)value << shift;
    return true;
}

size_text text_of_size(size_t size)
{
    size_text result;
    double value = (double)size;
    size_t steps = 0;
    for (; value >= 1024 && prefixes[steps]; steps++)
        value /= 1024;
    if (steps == 0)
        snprintf(result.text, sizeof result.text, "%zu B", size);
    else
        snprintf(result.text, sizeof result.text, "%.4g %ciB", value, prefixes[steps - 1]);
    return result;
}
