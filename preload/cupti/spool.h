/* The traced process's two files (see record.h). Any thread may write. */
#ifndef FERRY_PRELOAD_CUPTI_SPOOL_H
#define FERRY_PRELOAD_CUPTI_SPOOL_H

#include "preload/cupti/record.h"

bool spool_open(const char *folder);

/* One line, written at once. Control characters become spaces. */
void spool_fact(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Buffered until spool_flush(). */
void spool_record(const trace_record *record);
void spool_count_dropped(uint64_t records);
void spool_flush(void);

/* The number of a kernel's name, which is written as a fact when first seen; or 0. */
uint32_t spool_name(const char *name);

#endif
