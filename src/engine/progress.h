/* The thread that advances transfers while nobody waits for them. It starts with the first. */
#ifndef FERRY_ENGINE_PROGRESS_H
#define FERRY_ENGINE_PROGRESS_H

#include "engine/transfer.h"

typedef struct progress progress;

typedef struct progress_pass {
    bool moved;
    bool urgent; /* something waits for the host */
    bool live;   /* some transfer is not stuck */
    bool stuck;
} progress_pass;

/* Something that the thread polls: without pause while it is urgent, and else now and then. */
typedef struct progress_service progress_service;
typedef void progress_poll(progress_service *service, progress_pass *result);
struct progress_service {
    progress_poll *poll;
    progress_service *next;
};

ferry_status progress_create(progress **out);

/* Makes sure that the thread runs, so that progress_adopt() cannot fail. */
ferry_status progress_start(progress *p);

/* Advances `t` until it has drained, then calls `on_forgotten`, which may free it. */
void progress_adopt(progress *p, transfer *t, void (*on_forgotten)(transfer *t));

/* Forgets one owner's drained transfers on this thread, unless the progress thread is at work. */
void progress_forget_drained(progress *p, const void *whose);

/* The thread must run. After its removal a service is not being polled. */
void progress_add_service(progress *p, progress_service *service);
void progress_remove_service(progress *p, progress_service *service);
void progress_wake(progress *p);

/* Ends the thread. False if transfers are stuck by then: they keep their memory for good. */
bool progress_stop(progress *p);
void progress_destroy(progress *p);

#endif
