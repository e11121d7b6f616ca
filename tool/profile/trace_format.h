/* A record as a line of a trace file. docs/trace.md describes the file. */
#ifndef FERRY_TOOL_PROFILE_TRACE_FORMAT_H
#define FERRY_TOOL_PROFILE_TRACE_FORMAT_H

#include <stdio.h>

#include "preload/cupti/record.h"

/* Times and sizes stay below this, so that their sums cannot overflow. */
#define MAX_TRACE_NUMBER (INT64_C(1) << 56)

void format_write_record(FILE *stream, const trace_record *record);

/* False unless `line` is a whole record with every field in range. */
bool format_read_record(const char *line, trace_record *record);

/* Reads a decimal number of at most `largest` after any blanks, and moves `*at` past it. */
bool format_read_number(const char **at, uint64_t largest, uint64_t *value);

/* What follows `keyword` and its blanks; NULL if `line` starts with another word. */
const char *format_after_keyword(const char *line, const char *keyword);

#endif
