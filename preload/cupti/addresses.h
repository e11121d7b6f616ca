/* What CUPTI's record of a copy lacks: its host address, and whose memory that is. Thread-safe. */
#ifndef FERRY_PRELOAD_CUPTI_ADDRESSES_H
#define FERRY_PRELOAD_CUPTI_ADDRESSES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct copy_call {
    uint64_t dst, src;
    uint32_t order;
} copy_call;

/* Keeps the latest calls: far more than can be queued on a GPU. */
void addresses_add_call(const copy_call *call);
bool addresses_find_call(uint32_t order, copy_call *out);

/* Call it from within the driver call that pins the memory: the stack tells who asked for it. */
void addresses_add_pinned(uint64_t start, uint64_t size);

/* Whether libgpuferry was the last to pin this address. */
bool addresses_is_own(uint64_t address);

#endif
