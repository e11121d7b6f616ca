/* Turns CUPTI's activity records into the spool's. */
#ifndef FERRY_PRELOAD_CUPTI_ACTIVITIES_H
#define FERRY_PRELOAD_CUPTI_ACTIVITIES_H

#include <gpuferry.h>

ferry_status activities_start(void);

/* How many copies to or from the host have left a record. */
uint64_t activities_host_copies(void);

#endif
