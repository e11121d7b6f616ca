#include "support/sequence.h"

#include "support/lane.h"

enum { HOLD_MS = 4, STALE = 2, WAIT_MS = 30000 };

ferry_prepared *prepare_parcels(ferry_context *context, const parcel *parcels, size_t count)
{
    ferry_prepared *set = NULL;
    assert_ok(ferry_prepared_create(context, &set));
    for (size_t i = 0; i < count; i++)
        assert_ok(parcel_add(&parcels[i], set));
    assert_ok(ferry_prepared_commit(set));
    return set;
}

parcel noticed_parcel(const site *device, notice *released)
{
    site noticed = *device;
    noticed.allocation = notice_options(released);
    parcel made = parcel_random(PARCEL_LIST, first_seed(), MIB);
    made.options.route = FERRY_ROUTE_STAGED;
    parcel_open(&made, device, &noticed);
    made.src.place = device;
    return made;
}

/* A stream, and two blocks on its device that are as large as the buffer that it works on. */
typedef struct worker {
    lane work;
    block early, late;
} worker;

/* The early block takes what the buffer holds now, and the buffer turns stale. */
static void worker_open(worker *self, const block *buffer, const site *other)
{
    const site *device = buffer->place->api == FERRY_API_HOST ? other : buffer->place;
    unsigned char *bytes = pattern_create(buffer->size, STALE);
    lane_open(&self->work, device, LANE_CREATED);
    self->early = block_alloc(device, buffer->size);
    self->late = block_alloc(device, buffer->size);
    block_read(buffer, 0, bytes, buffer->size);
    block_write(&self->early, 0, bytes, buffer->size);
    block_fill(&self->late, STALE);
    block_fill(buffer, STALE);
    free(bytes);
}

static void worker_release(worker *self)
{
    block_release(&self->late);
    block_release(&self->early);
}

/* `context` is NULL for the asynchronous call. */
static void check_once(parcel *sent, ferry_context *context, bool source_is_late)
{
    worker producer;
    worker consumer;
    parcel_load(sent);
    worker_open(&producer, &sent->src, sent->dst.place);
    worker_open(&consumer, &sent->dst, sent->src.place);
    parcel ordered = *sent;
    ordered.options.src_stream = producer.work.stream;
    ordered.options.dst_stream = consumer.work.stream;
    ferry_prepared *set = context ? prepare_parcels(context, &ordered, 1) : NULL;
    ferry_request *request = NULL;

    lane_hold(source_is_late ? &producer.work : &consumer.work, HOLD_MS);
    lane_copy(&producer.work, &sent->src, &producer.early);
    lane_copy(&consumer.work, &sent->dst, &consumer.early);
    ferry_status status = set ? ferry_prepared_start(set, NULL) : parcel_start(&ordered, &request);
    lane_copy(&producer.work, &sent->src, &producer.late);
    lane_copy(&consumer.work, &consumer.late, &sent->dst);
    if (status == FERRY_OK)
        status = set ? ferry_prepared_wait(set, WAIT_MS) : ferry_request_wait(request, WAIT_MS);
    ferry_prepared_release(set);
    ferry_request_release(request);
    lane_close(&consumer.work);
    lane_close(&producer.work);

    parcel_check_result(sent, status, &consumer.late);
    worker_release(&consumer);
    worker_release(&producer);
}

void check_prepared_sequence(parcel *sent, ferry_context *context)
{
    check_once(sent, context, true);
    check_once(sent, context, false);
}

void check_sequence(parcel *sent)
{
    check_prepared_sequence(sent, NULL);
}
