/* Numbers as people type and read them. */
#ifndef FERRY_BASE_TEXT_H
#define FERRY_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* Reads "4096", "4K", "256MiB" or "1g", in powers of two. False on anything else or overflow. */
bool text_to_size(const char *text, size_t *size);

typedef struct size_text {
    char text[32];
} size_text;

/* "512 B", "4 KiB", "1.5 MiB". Returned by value, for use as `text_of_size(n).text` in a call. */
size_text text_of_size(size_t size);

#endif
