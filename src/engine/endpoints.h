/* Endpoints, counted and shared. */
#ifndef FERRY_ENGINE_ENDPOINTS_H
#define FERRY_ENGINE_ENDPOINTS_H

#include "engine/queue_pool.h"

/* `native_context` is as for a back end's endpoint_open(). */
ferry_status endpoint_acquire(engine *e, const device *on, void *native_context, endpoint **out);
ferry_status endpoint_acquire_for(engine *e, ferry_api api, const owner *whose, endpoint **out);
void endpoint_hold(endpoint *at);

/* The last release of an endpoint in the application's own context frees all that it made there. */
void endpoint_release(engine *e, endpoint *at);

queue_pool *endpoint_queues(endpoint *at);
void endpoints_drop_queues(engine *e);
void endpoints_close_all(engine *e);

#endif
