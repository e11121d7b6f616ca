/* The calling thread's last failure. */
#ifndef FERRY_BASE_ERROR_H
#define FERRY_BASE_ERROR_H

#include <gpuferry.h>

enum { ERROR_TEXT_SIZE = 512 };

/* The arguments may include error_text(), to add context to an earlier failure. */
void error_set(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *error_text(void);

/* Records the sentence and yields `status`. A macro, so that analysers see the value. */
#define fail(status, ...) (error_set(__VA_ARGS__), (status))

/* Returns from the calling function on failure: for steps with nothing to unwind. */
#define TRY(call)                     \
    do {                              \
        ferry_status tried_ = (call); \
        if (tried_ != FERRY_OK)       \
            return tried_;            \
    } while (0)

#endif
