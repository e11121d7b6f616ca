/* A program that lies beside the library, and exchanges JSON objects with it, one to a line. */
#ifndef FERRY_PROBE_CHILD_H
#define FERRY_PROBE_CHILD_H

#include <stdatomic.h>
#include <sys/types.h>

#include <gpuferry.h>

struct json_t;

/* The child's end of the socket. */
enum { CHILD_FD = 3 };

/* Either end of the conversation. */
typedef struct child {
    pid_t pid; /* 0 if there is none, and in the child */
    int fd;
    bool closed;
    size_t filled, consumed;
    char buffer[8192];
} child;

/* Starts the program with one argument, the socket as CHILD_FD, and no other input or output. */
ferry_status child_start(const char *name, const char *argument, child *out);

/* A hash of the environment that a child would get now. */
uint64_t child_environment_hash(void);

/* Takes over `message`. False if the other end has gone. */
bool child_send(child *to, struct json_t *message);

/*
 * The next line, for json_decref(); json_null() if it is no JSON. NULL at the end, after
 * `limit_ms`, or once `*stop`, unless that is NULL.
 */
struct json_t *child_receive(child *from, int64_t limit_ms, const atomic_bool *stop);

/* Kills it unless it has closed the socket. Gives the signal that ended it by itself, or 0. */
int child_finish(child *ended);

#endif
