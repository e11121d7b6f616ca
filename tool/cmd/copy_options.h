/* What a bench copies, beyond a size: a region or a list, an element type, compression. */
#ifndef FERRY_TOOL_CMD_COPY_OPTIONS_H
#define FERRY_TOOL_CMD_COPY_OPTIONS_H

#include "tool/bench/bench_layout.h"
#include "tool/cmd/command.h"

typedef struct compression_choice {
    bool given;
    ferry_compression mode;
} compression_choice;

option_reader option_face;     /* layout_spec, from "512" */
option_reader option_region;   /* layout_spec, from "64x100x3:4K" */
option_reader option_blocks;   /* layout_spec, from "4096x16K" */
option_reader option_dtype;    /* ferry_type */
option_reader option_compress; /* compression_choice */

#endif
