/* A fuzz target, for libFuzzer or for the seeded mutations of mutate.c. A fault aborts. */
#ifndef FERRY_TESTS_FUZZ_TARGET_H
#define FERRY_TESTS_FUZZ_TARGET_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { SAMPLE_CAPACITY = 160000 };

/* Writes valid input number `index`, and gives its size: 0 after the last one. */
size_t fuzz_sample(size_t index, uint8_t sample[SAMPLE_CAPACITY]);

#define insist(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s is false\n", #condition), abort()))

#endif
