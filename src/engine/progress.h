/* The thread that advances transfers while nobody waits for them. It starts with the first. */
#ifndef FERRY_ENGINE_PROGRESS_H
#define FERRY_ENGINE_PROGRESS_H

#include "engine/transfer.h"

typedef struct progress progress;

ferry_status progress_create(progress **out);

/* Makes sure that the thread runs, so that progress_adopt() cannot fail. */
ferry_status progress_start(progress *p);

/* Advances `t` until it has drained, then calls `on_forgotten`, which may free it. */
void progress_adopt(progress *p, transfer *t, void (*on_forgotten)(transfer *t));

/* Forgets one owner's drained transfers on this thread, unless the progress thread is at work. */
void progress_forget_drained(progress *p, const void *whose);

/* Ends the thread. False if transfers are stuck by then: they keep their memory for good. */
bool progress_stop(progress *p);
void progress_destroy(progress *p);

#endif
