/* What the public handles hold, and the checks that every public function starts with. */
#ifndef FERRY_ENGINE_HANDLE_H
#define FERRY_ENGINE_HANDLE_H

#include "engine/memory.h"
#include "probe/pairs.h"

typedef enum handle_kind {
    HANDLE_CONTEXT = 0x46435458,
    HANDLE_DEVICE = 0x46444556,
    HANDLE_BUFFER = 0x46425546,
    HANDLE_REQUEST = 0x46524551,
    HANDLE_COMM = 0x46434F4D,
    HANDLE_CALL = 0x4643414C, /* a ferry_request of a communicator */
    HANDLE_PREPARED = 0x46505245,
} handle_kind;

/* The first member of every handle. */
typedef struct handle {
    uint32_t kind;       /* 0 once released */
    uint32_t generation; /* forks before it was made */
    ferry_context *context;
} handle;

struct ferry_device {
    handle header;
    const device *device;
};

/* Buffers and requests hold it, so that they may be released after ferry_close(). */
struct ferry_context {
    handle header;
    engine *engine;
    pairs *pairs;
    struct summary *summary; /* NULL unless it is logged */
    atomic_size_t refcount;
    atomic_size_t calls; /* copies and proofs that ferry_close() waits for */
    atomic_size_t communicators;
    atomic_bool closed;
    pthread_mutex_t lock;
    uint64_t id; /* random, and made for its first communicator */
    ferry_device *devices[API_COUNT];
};

struct ferry_buffer {
    handle header;
    ferry_device *device;
    owned_memory memory;
    size_t size;
    atomic_bool released;
    atomic_int codec_backoff; /* automatic copies from it that are not to try compression */
    bool holds_memory;        /* it was allocated or retained here */
    atomic_size_t refcount;
    void (*on_release)(void *argument);
    void *on_release_argument;
};

handle handle_new(handle_kind kind, ferry_context *context);

bool handle_is_forked(const handle *header);

/* `role` names the argument in the sentence, as in "the source buffer". */
ferry_status handle_check(const void *pointer, handle_kind kind, const char *role);

/* As handle_check(), and its context must be open. */
ferry_status handle_check_open(const void *pointer, handle_kind kind, const char *role);

/* Both are buffers of one open context. */
ferry_status check_buffers(const ferry_buffer *dst, const ferry_buffer *src);

ferry_status check_given(const void *pointer, const char *role);

/* Copies a caller's options, which may be NULL, older or newer, into `known`. */
ferry_status read_options(const void *given, void *known, size_t known_size, const char *type);

/* Copies as much of `known` as the caller's struct holds, and zeroes any rest. */
ferry_status write_result(void *given, const void *known, size_t known_size, const char *type);
ferry_status check_result(const void *given, const char *type);

void context_hold(ferry_context *context);
void context_drop(ferry_context *context);

/* Brackets work that ferry_close() must wait for. Fails on a closed context. */
ferry_status context_begin_call(ferry_context *context);
void context_end_call(ferry_context *context);

ferry_status context_device(ferry_context *context, const device *on, ferry_device **out);

ferry_status buffer_allocate_on(ferry_context *context, endpoint *at, size_t size,
                                ferry_buffer **out);
void buffer_hold(ferry_buffer *buffer);
void buffer_drop(ferry_buffer *buffer);

#endif
