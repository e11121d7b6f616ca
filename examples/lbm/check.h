/* This program stops at its first failure. */
#ifndef LBM_CHECK_H
#define LBM_CHECK_H

#include <gpuferry.h>

enum { EXIT_FAULT = 1, EXIT_USAGE = 2 };

_Noreturn void stop(int exit_status, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Stops with ferry_last_error() unless a gpuferry call has succeeded. */
void check(ferry_status status);

/* As calloc(), but stops if there is no memory. */
void *allocate(size_t count, size_t size);

#endif
