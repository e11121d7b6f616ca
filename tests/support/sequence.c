#include "support/sequence.h"

#include "support/test_stream.h"

enum { HOLD_MS = 4, STALE = 2, WAIT_MS = 30000 };

ferry_prepared *prepare_copy_cases(ferry_context *context, const copy_case *cases, size_t count)
{
    ferry_prepared *set = NULL;
    assert_ok(ferry_prepared_create(context, &set));
    for (size_t i = 0; i < count; i++)
        assert_ok(copy_case_add(&cases[i], set));
    assert_ok(ferry_prepared_commit(set));
    return set;
}

copy_case copy_case_with_counter(const location *device, release_counter *released)
{
    location counted = *device;
    counted.allocation = release_counter_options(released);
    copy_case made = copy_case_random(COPY_CASE_LIST, first_seed(), MIB);
    made.options.route = FERRY_ROUTE_STAGED;
    copy_case_open(&made, device, &counted);
    made.src.place = device;
    return made;
}

/* A stream, and two buffers on its device that are as large as the buffer that it works on. */
typedef struct worker {
    test_stream work;
    test_buffer early, late;
} worker;

/*
 * The early buffer saves the buffer's current contents, and the buffer is then filled with stale
 * bytes.
 */
static void worker_open(worker *self, const test_buffer *buffer, const location *other)
{
    const location *device = buffer->place->api == FERRY_API_HOST ? other : buffer->place;
    unsigned char *bytes = pattern_create(buffer->size, STALE);
    test_stream_open(&self->work, device, TEST_STREAM_CREATED);
    self->early = test_buffer_alloc(device, buffer->size);
    self->late = test_buffer_alloc(device, buffer->size);
    test_buffer_read(buffer, 0, bytes, buffer->size);
    test_buffer_write(&self->early, 0, bytes, buffer->size);
    test_buffer_fill(&self->late, STALE);
    test_buffer_fill(buffer, STALE);
    free(bytes);
}

static void worker_release(worker *self)
{
    test_buffer_release(&self->late);
    test_buffer_release(&self->early);
}

/* `context` is NULL for the asynchronous call. */
static void check_once(copy_case *sent, ferry_context *context, bool source_is_late)
{
    worker producer;
    worker consumer;
    copy_case_fill(sent);
    worker_open(&producer, &sent->src, sent->dst.place);
    worker_open(&consumer, &sent->dst, sent->src.place);
    copy_case ordered = *sent;
    ordered.options.src_stream = producer.work.stream;
    ordered.options.dst_stream = consumer.work.stream;
    ferry_prepared *set = context ? prepare_copy_cases(context, &ordered, 1) : NULL;
    ferry_request *request = NULL;

    test_stream_hold(source_is_late ? &producer.work : &consumer.work, HOLD_MS);
    test_stream_copy(&producer.work, &sent->src, &producer.early);
    test_stream_copy(&consumer.work, &sent->dst, &consumer.early);
    ferry_status status =
        set ? ferry_prepared_start(set, NULL) : copy_case_start(&ordered, &request);
    test_stream_copy(&producer.work, &sent->src, &producer.late);
    test_stream_copy(&consumer.work, &consumer.late, &sent->dst);
    if (status == FERRY_OK)
        status = set ? ferry_prepared_wait(set, WAIT_MS) : ferry_request_wait(request, WAIT_MS);
    ferry_prepared_release(set);
    ferry_request_release(request);
    test_stream_close(&consumer.work);
    test_stream_close(&producer.work);

    copy_case_check_result(sent, status, &consumer.late);
    worker_release(&consumer);
    worker_release(&producer);
}

void check_prepared_sequence(copy_case *sent, ferry_context *context)
{
    check_once(sent, context, true);
    check_once(sent, context, false);
}

void check_sequence(copy_case *sent)
{
    check_prepared_sequence(sent, NULL);
}
