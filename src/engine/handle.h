/* The header of every public handle, by which a stale, foreign or inherited one is recognised. */
#ifndef FERRY_ENGINE_HANDLE_H
#define FERRY_ENGINE_HANDLE_H

#include <gpuferry.h>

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

handle handle_new(handle_kind kind, ferry_context *context);

bool handle_is_forked(const handle *header);

#endif
