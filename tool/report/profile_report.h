/* The report that `profile` and `trace` print. */
#ifndef FERRY_TOOL_REPORT_PROFILE_REPORT_H
#define FERRY_TOOL_REPORT_PROFILE_REPORT_H

#include <stdio.h>

#include "tool/profile/profile.h"

typedef struct report_request {
    FILE *stream; /* for the text or the JSON; NULL for neither */
    bool json;
    const char *html;         /* the page's path, or NULL */
    const char *machine_file; /* tells which GPUs share an uplink; or NULL */
} report_request;

/* For a profile that has been read, with any what-ifs filled in. */
ferry_status profile_report(const profile *p, const report_request *request);

#endif
