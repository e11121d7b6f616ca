/* What --save and --html write: this machine, with the rates that a bench has measured. */
#ifndef FERRY_TOOL_CMD_BENCH_EXPORT_H
#define FERRY_TOOL_CMD_BENCH_EXPORT_H

#include "tool/cmd/bench/run.h"
#include "tool/topology/machine.h"

/* Writes the files that the settings name, if any. */
ferry_status bench_export(const bench_run *bench);

ferry_status bench_write_page(const bench_run *bench, const machine *measured, const char *path);

#endif
