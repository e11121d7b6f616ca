#include "cli/input.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

static ferry_status read_stream(FILE *stream, const char *path, size_t limit, input *file)
{
    for (size_t capacity = 0; file->size == capacity && capacity < limit;) {
        capacity += min_size(max_size(capacity, MIB), limit - capacity);
        unsigned char *grown = realloc(file->bytes, capacity);
        if (!grown)
            return fail(FERRY_NO_MEMORY, "no memory to read %s", path);
        file->bytes = grown;
        file->size += fread(grown + file->size, 1, capacity - file->size, stream);
    }
    if (ferror(stream))
        return fail(FERRY_BAD_FILE, "cannot read %s: %s", path, strerror(errno));
    return file->size ? FERRY_OK : fail(FERRY_BAD_FILE, "%s is empty", path);
}

ferry_status input_read(const char *path, size_t limit, input *file)
{
    bool piped = strcmp(path, "-") == 0;
    FILE *stream = piped ? stdin : fopen(path, "rb");
    if (!stream)
        return fail(FERRY_BAD_FILE, "cannot open %s: %s", path, strerror(errno));
    input read = {0};
    ferry_status status = read_stream(stream, piped ? "standard input" : path, limit, &read);
    if (!piped)
        fclose(stream);
    if (status == FERRY_OK)
        *file = read;
    else
        free(read.bytes);
    return status;
}
