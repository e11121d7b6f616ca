/* The library context of a command that uses devices. */
#ifndef FERRY_TOOL_CMD_SESSION_H
#define FERRY_TOOL_CMD_SESSION_H

#include "tool/cmd/command.h"

/* Opens a context, runs `body` and closes it. The first failure is the one reported. */
ferry_status with_context(invocation *call, ferry_status (*body)(ferry_context *, invocation *));

#endif
