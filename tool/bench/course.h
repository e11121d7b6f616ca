/* The buffers that all contenders of one contiguous copy share. */
#ifndef FERRY_TOOL_BENCH_COURSE_H
#define FERRY_TOOL_BENCH_COURSE_H

#include "tool/bench/race.h"

typedef struct course {
    /* Set by the caller. */
    station *from, *to;
    size_t size;
    const unsigned char *payload; /* has PAYLOAD_SLACK bytes beyond `size` */
    bool pinned_host;             /* an end that is the host is pinned for the other */

    ferry_buffer *src, *dst; /* the source holds the payload with its slack */
    void *src_native, *dst_native;
    checker checker;
} course;

/* Close it even after a failure. */
ferry_status course_open(course *self);
void course_close(course *self);

/* A buffer at `end`, in the kind of memory that the course uses there. */
ferry_status course_alloc(const course *self, const station *end, const station *other, size_t size,
                          ferry_buffer **buffer);

/* Waits for what a baseline that failed halfway left behind. False: its memory may be in use. */
bool course_drain(const course *self);

/* A contender that copies the course's source to its destination. `state` starts with a course *.
 */
contender course_contender(const char *name, contender_step *run, void *state);

#endif
