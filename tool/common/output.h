/* Writing a file that a user asked for. */
#ifndef FERRY_TOOL_COMMON_OUTPUT_H
#define FERRY_TOOL_COMMON_OUTPUT_H

#include <stdio.h>

#include <gpuferry.h>

/* Need not check its writes: the stream's error flag is read afterwards. */
typedef ferry_status output_writer(FILE *stream, const void *content);

/*
 * `path` holds either the old file or the whole new one at all times. A link is followed. "-" is
 * stdout; it, a pipe and a device are written directly.
 */
ferry_status output_write(const char *path, output_writer *writer, const void *content);

/* Whether both are "-", or one regular file that need not exist yet. Either may be NULL. */
bool is_same_file(const char *a, const char *b);

/* Refuses an `output` that is the same regular file as `input`. Either may be NULL. */
ferry_status output_check_distinct(const char *output, const char *input);

#endif
