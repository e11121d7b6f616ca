/* A child process that lies beside the library and answers in lines on a pipe. */
#ifndef FERRY_PROBE_CHILD_H
#define FERRY_PROBE_CHILD_H

#include <stdatomic.h>
#include <sys/types.h>

#include <gpuferry.h>

typedef struct child {
    pid_t pid;
    int fd;
    bool closed;
    size_t filled, consumed;
    char buffer[8192];
} child;

/* Starts the program `arguments[0]` with the pipe as `answer_fd`, and no other input or output. */
ferry_status child_start(char *const arguments[], int answer_fd, child *out);

/* The next line, valid until the next call. NULL at the end, at `deadline`, or once `*stop`. */
const char *child_read_line(child *from, int64_t deadline, const atomic_bool *stop);

/* Kills it unless it has closed the pipe. Gives the signal that ended it by itself, or 0. */
int child_finish(child *ended);

#endif
