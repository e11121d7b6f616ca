/* Poisons a destination before a copy and compares it afterwards, by raw driver calls alone. */
#ifndef FERRY_BENCH_CHECKER_H
#define FERRY_BENCH_CHECKER_H

#include "bench/station.h"

typedef struct checker {
    void *target; /* the native pointer or cl_mem */
    size_t size;
    const unsigned char *payload;
    lane *lane;              /* NULL if the target is host memory */
    ferry_buffer *reference; /* the payload on the device, or NULL to read the target back */
    ferry_buffer *verdict;
    unsigned char *bounce;
    uint64_t token;
} checker;

/*
 * `target` is on `where`, or in host memory if that is NULL. `payload` is borrowed, and has
 * PAYLOAD_SLACK bytes beyond `size`. Close the checker even after a failure.
 */
ferry_status checker_open(checker *self, station *where, void *target, size_t size,
                          const unsigned char *payload);
void checker_close(checker *self);

/* Makes every bit of the target differ from the payload at `shift`. */
ferry_status checker_poison(checker *self, size_t shift);
ferry_status checker_compare(checker *self, size_t shift, bool *exact);

#endif
