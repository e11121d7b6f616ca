/* The groups of tests whose ranks are child processes. Each gives its number of failures. */
#ifndef FERRY_TESTS_COMM_SUITE_H
#define FERRY_TESTS_COMM_SUITE_H

#include "comm/rank_procs.h"

int run_messages(void);
int run_ipc(void);
int run_faults(void);
int run_scale(void);
int run_checks(void);
int run_choices(void);
int run_failed_sender(void);

#endif
