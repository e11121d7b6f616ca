/*
 * The buffers that all contenders of one region or list share. A prepared transfer cannot change
 * its offsets, so the bytes move instead: the source is refilled at a new shift before each run.
 */
#ifndef FERRY_TOOL_BENCH_SHAPED_COURSE_H
#define FERRY_TOOL_BENCH_SHAPED_COURSE_H

#include "tool/bench/course.h"
#include "tool/bench/shape.h"

typedef struct shaped_course {
    course *course; /* set by the caller: open, and as large as the shape's span */
    shape shape;
    ferry_buffer *src; /* refilled from the course's source */
} shaped_course;

/* Teaches the shape to the course's checker. Close it even after a failure. */
ferry_status shaped_course_open(shaped_course *self, const shape_spec *spec);
void shaped_course_close(shaped_course *self);

/* A contender that copies the shape, ignoring the shift. `state` starts with a shaped_course *. */
contender shaped_contender(const char *name, contender_step *run, void *state);

#endif
