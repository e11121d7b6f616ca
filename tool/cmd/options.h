/* Parsing and help, both driven by a command's table of options. */
#ifndef FERRY_TOOL_CMD_OPTIONS_H
#define FERRY_TOOL_CMD_OPTIONS_H

#include "tool/cmd/command.h"

enum { SIZE_LIST_CAPACITY = 64 };

typedef struct size_list {
    size_t values[SIZE_LIST_CAPACITY];
    size_t count;
} size_list;

/* argv[0] is the command's name. */
ferry_status options_parse(const command *of, int argc, char **argv, invocation *call);
void options_print_help(const command *of);

option_reader option_text;    /* const char * */
option_reader option_size;    /* size_t, not 0 */
option_reader option_sizes;   /* size_list, from "4K,1M" or "4K..1G" in steps of four times */
option_reader option_seconds; /* double, up to an hour */

#endif
