/* Running the traced command as if the tool were not in between. */
#ifndef FERRY_TOOL_CMD_TRACE_LAUNCH_H
#define FERRY_TOOL_CMD_TRACE_LAUNCH_H

#include <limits.h>

#include <gpuferry.h>

/* Finds the injection library. Fails if another profiler has claimed CUDA's injection. */
ferry_status launch_prepare(char library[PATH_MAX]);

/*
 * Runs `words` until it ends, passing on the signals that other processes send to this one.
 * `*ending` is a wait status; if the command cannot start, that of a shell in the same case.
 */
ferry_status launch_run(char *const *words, const char *library, const char *spool, int *ending);

/* The command's exit code. If a signal ended it, this process dies of the same one. */
int launch_pass_on(int ending);

#endif
