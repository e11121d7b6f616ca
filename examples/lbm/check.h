/* This program stops at its first failure. */
#ifndef LBM_CHECK_H
#define LBM_CHECK_H

#include <gpuferry.h>

enum { EXIT_FAULT = 1, EXIT_USAGE = 2 };

_Noreturn void stop(int exit_status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For a call of gpuferry, and for one through the driver loaders. */
void check(ferry_status status);
void check_driver(ferry_status status);

/* Zeroed. */
void *allocate(size_t count, size_t size);

#endif
