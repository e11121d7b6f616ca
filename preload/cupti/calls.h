/* Callbacks on the few driver calls that say more than the activity records do. */
#ifndef FERRY_PRELOAD_CUPTI_CALLS_H
#define FERRY_PRELOAD_CUPTI_CALLS_H

#include <gpuferry.h>

ferry_status calls_subscribe(void);

/* How many copies to or from the host must leave a record, at the least. */
uint64_t calls_host_copies(void);

#endif
