/* A stand-in CUPTI. It sees no driver: a test hands it the calls and the records. */
#ifndef FERRY_TESTS_TOOL_TRACE_FAKE_CUPTI_H
#define FERRY_TESTS_TOOL_TRACE_FAKE_CUPTI_H

#include "preload/cupti/cupti.h"

/* Delivered at the next flush, if its kind is enabled. */
void fake_cupti_record(const pti_activity *record, size_t size);

/* Runs the callback, if enabled, at the entry and at the exit. A context is its GPU's number. */
void fake_cupti_call(uint32_t id, const uintptr_t *parameters, uint32_t order, uint32_t result);

void fake_cupti_set_time(uint64_t time);
void fake_cupti_drop(size_t count);

/* Returns once everything so far has been flushed and written. */
void fake_cupti_await_flush(void);

#endif
