/* Reading a file argument into memory. */
#ifndef FERRY_CLI_INPUT_H
#define FERRY_CLI_INPUT_H

#include <gpuferry.h>

typedef struct input {
    unsigned char *bytes; /* for free() */
    size_t size;
} input;

/* Reads the first `limit` bytes of `path`, or of stdin for "-". An empty file is refused. */
ferry_status input_read(const char *path, size_t limit, input *file);

#endif
