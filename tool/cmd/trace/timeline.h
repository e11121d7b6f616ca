/* The timeline in Chrome's trace event format, which Perfetto opens. */
#ifndef FERRY_TOOL_CMD_TRACE_TIMELINE_H
#define FERRY_TOOL_CMD_TRACE_TIMELINE_H

#include "tool/common/output.h"

/* Its content is an event_log. */
output_writer timeline_write;

#endif
