/* Poisons a destination before a copy and compares it afterwards, by raw driver calls alone. */
#ifndef FERRY_TOOL_BENCH_CHECKER_H
#define FERRY_TOOL_BENCH_CHECKER_H

#include "tool/bench/bench_device.h"

/*
 * A target and a payload cut into cells of `pitch` bytes. The first `filled` bytes of cell i come
 * from the payload's cell sources[i], unless that is CELL_UNTOUCHED. The rest keeps its poison.
 */
typedef struct cell_map {
    size_t pitch;
    size_t filled;
    uint32_t *sources;
} cell_map;

typedef struct checker {
    void *target; /* the native pointer or cl_mem */
    size_t size;
    const unsigned char *payload;
    const cell_map *cells;   /* NULL if all of the target is copied */
    raw_queue *queue;        /* NULL if the target is host memory, checked in place */
    ferry_buffer *reference; /* the payload on the device, or NULL to read the target back */
    ferry_buffer *verdict;
    unsigned char *bounce; /* in two halves: what should be there, and what is */
    uint64_t token;
} checker;

/*
 * `target` is on `where`, or in host memory if that is NULL. `payload` is borrowed, and has
 * PAYLOAD_SLACK bytes beyond `size`. Close the checker even after a failure.
 */
ferry_status checker_open(checker *self, bench_device *where, void *target, size_t size,
                          const unsigned char *payload);
/* `cells` is borrowed too, and `size` is a multiple of its pitch. `where` may be the host. */
ferry_status checker_open_cells(checker *self, bench_device *where, void *target, size_t size,
                                const unsigned char *payload, const cell_map *cells);
void checker_close(checker *self);

/* Makes every bit of the target differ from the payload at `shift`. */
ferry_status checker_poison(checker *self, size_t shift);
ferry_status checker_compare(checker *self, size_t shift, bool *exact);

#endif
