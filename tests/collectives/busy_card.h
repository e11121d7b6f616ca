/* A thread that keeps a CUDA device busy beside the work under test. */
#ifndef FERRY_TESTS_COLLECTIVES_BUSY_CARD_H
#define FERRY_TESTS_COLLECTIVES_BUSY_CARD_H

#include <stdatomic.h>

#include "support/test_stream.h"

typedef struct busy_card {
    test_stream work;
    test_buffer memory;
    CUmodule module;
    CUfunction kernel; /* NULL on the stand-in, which runs no PTX; memory is then only cleared */
    unsigned blocks;
    size_t rounds; /* to be read after busy_card_stop() */
    atomic_bool stopping;
    pthread_t thread;
} busy_card;

void busy_card_start(busy_card *self, const location *place);
void busy_card_stop(busy_card *self);

#endif
