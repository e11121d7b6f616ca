/* A communicator's life. */
#include <stdlib.h>

#include "comm/internal.h"

ferry_status comm_create(const comm_spec *spec, communicator **out)
{
    communicator *c = malloc(sizeof *c);
    if (!c)
        return fail(FERRY_NO_MEMORY, "no memory for a communicator");
    engine *e = spec->context->engine;
    *c = (communicator){.header = handle_new(HANDLE_COMM, spec->context),
                        .refcount = 1,
                        .service.poll = comm_serve,
                        .engine = e,
                        .remote = {.endpoint = e->host, .size = SIZE_MAX / 2, .space = c},
                        .rank = spec->rank,
                        .size = spec->size,
                        .timeout_ns = spec->timeout_ms * NS_PER_MS,
                        .last_message = &c->messages};
    pthread_mutex_init(&c->lock, NULL);
    pthread_mutex_init(&c->scratch_lock, NULL);
    context_hold(spec->context);
    ferry_status status = comm_bootstrap(c, spec);
    if (status != FERRY_OK) {
        control_close(c);
        comm_drop(c);
        return status;
    }
    progress_add_service(e->background, &c->service);
    spec->context->communicators++;
    *out = c;
    return FERRY_OK;
}

void comm_destroy(communicator *c)
{
    c->header.kind = 0;
    comm_close(c);
    buffer_release(c->scratch);
    c->header.context->communicators--;
    comm_drop(c);
}

void comm_hold(communicator *c)
{
    c->refcount++;
}

void comm_drop(communicator *c)
{
    if (--c->refcount > 0)
        return;
    ferry_context *context = c->header.context;
    pthread_mutex_lock(&c->lock); /* whoever ended the last operation may still hold it */
    pthread_mutex_unlock(&c->lock);
    pthread_mutex_destroy(&c->lock);
    pthread_mutex_destroy(&c->scratch_lock);
    free(c->addresses);
    free(c->neighbours);
    free(c->peers);
    free(c->ring_order);
    free(c);
    context_drop(context);
}

ferry_context *comm_context(const communicator *c)
{
    return c->header.context;
}

int comm_rank(const communicator *c)
{
    return c->rank;
}

int comm_size(const communicator *c)
{
    return c->size;
}

const allocation *comm_remote(const communicator *c)
{
    return &c->remote;
}
