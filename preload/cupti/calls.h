/* Callbacks on the few driver calls that say more than the activity records do. */
#ifndef FERRY_PRELOAD_CUPTI_CALLS_H
#define FERRY_PRELOAD_CUPTI_CALLS_H

#include <gpuferry.h>

ferry_status calls_subscribe(void);

/* A lower bound on the number of host copies that should leave an activity record. */
uint64_t calls_host_copies(void);

#endif
