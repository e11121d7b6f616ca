/* The soak test: random checked work from several threads, through the public API alone. */
#ifndef FERRY_TESTS_SOAK_SOAK_H
#define FERRY_TESTS_SOAK_SOAK_H

#include <gpuferry.h>

#define SOAK_MAX_DEVICES 32

/* One thread's view of the test. */
typedef struct worker {
    ferry_context *context;
    ferry_device **devices;
    size_t device_count;
    uint64_t random_state;
    uint64_t copies, collectives, bytes; /* checked so far */
} worker;

typedef enum copy_kind {
    COPY_FLAT,
    COPY_ASYNC,
    COPY_REGION,
    COPY_BLOCKS,
    COPY_COMPRESSED,
    COPY_PREPARED,
    COPY_KINDS
} copy_kind;

/* Each allocates its buffers, moves data, checks every byte and releases what it made. */
void soak_copy(worker *self, copy_kind kind, ferry_device *dst, ferry_device *src);
void soak_collectives(worker *self);

/* Any fault ends the process with status 1. */
_Noreturn void soak_fail(const char *what, const char *why);
void soak_require(ferry_status status, const char *call);
#define MUST(call) soak_require(call, #call)

size_t random_below(worker *self, size_t limit);

/* A buffer, and what it should hold. */
typedef struct mirror {
    ferry_buffer *buffer;
    unsigned char *expected;
    size_t size;
} mirror;

/* Only `expected` is filled, with random bytes: change it at will, then upload it. */
mirror mirror_create(worker *self, ferry_device *device, size_t size);
void mirror_upload(worker *self, const mirror *data);
void mirror_check(worker *self, const mirror *data, const char *what);
void mirror_release(mirror *data);

#endif
