/* Puts any number of records in order of time, in bounded memory, through a temporary file. */
#ifndef FERRY_TOOL_PROFILE_SORTER_H
#define FERRY_TOOL_PROFILE_SORTER_H

#include <gpuferry.h>

#include "preload/cupti/record.h"

typedef struct sorter sorter;
typedef void record_visitor(void *argument, const trace_record *record);

ferry_status sorter_create(sorter **out);
void sorter_free(sorter *s);

/* A failure is kept for sorter_walk() to return. */
void sorter_add(sorter *s, const trace_record *record);

/* Visits all that were added. It may be called again. */
ferry_status sorter_walk(sorter *s, record_visitor *visit, void *argument);

/* TMPDIR, or /tmp. */
const char *temporary_folder(void);

#endif
