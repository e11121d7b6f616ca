#include "probe/exporter.h"

#include <jansson.h>

#include "engine/endpoints.h"
#include "engine/memory.h"
#include "probe/helper.h"

static ferry_status read_handle(const json_t *answer, ipc_handle *out)
{
    const char *refusal = json_string_value(json_object_get(answer, "refusal"));
    const json_t *bytes = json_object_get(answer, "handle");
    if (json_array_size(bytes) != sizeof out->handle)
        return fail(FERRY_UNSUPPORTED, "a second test process exported no memory: %s",
                    refusal ? refusal : "it ended or hung");
    for (size_t i = 0; i < sizeof out->handle; i++)
        out->handle[i] = (uint8_t)json_integer_value(json_array_get(bytes, i));
    return FERRY_OK;
}

ferry_status exporter_start(exporter *self, const device *on, size_t size, pattern contents)
{
    if (self->process.pid && self->on == on && self->size == size)
        return FERRY_OK;
    exporter_stop(self);
    TRY(helper_process_start(&self->process, NULL));
    child_send(&self->process,
               json_pack("{so s{sI sI}}", "src",
                         helper_side_to_json(on, FERRY_MEMORY_DEFAULT, false), "export", "size",
                         (json_int_t)size, "seed", (json_int_t)contents.seed));
    json_t *answer = child_receive(&self->process, SETUP_LIMIT_MS / 2, NULL);
    ferry_status status = read_handle(answer, &self->handle);
    json_decref(answer);
    if (status != FERRY_OK)
        exporter_stop(self);
    self->on = on;
    self->size = size;
    self->contents = (pattern){.seed = contents.seed};
    return status;
}

void exporter_stop(exporter *self)
{
    if (self->process.pid)
        child_finish(&self->process);
}

/* The buffer and its endpoint last until the process ends. */
ferry_status exporter_serve(engine *e, const device *on, const json_t *request, json_t **answer)
{
    size_t size = (size_t)json_integer_value(json_object_get(request, "size"));
    pattern contents = {.seed = (uint64_t)json_integer_value(json_object_get(request, "seed"))};
    endpoint *at;
    owned_memory buffer;
    owned_memory host;
    ipc_handle exported;
    TRY(endpoint_acquire(e, on, NULL, &at));
    TRY(memory_allocate(at, FERRY_MEMORY_DEFAULT, NULL, size, &buffer));
    TRY(memory_allocate(e->host, FERRY_MEMORY_DEFAULT, NULL, size, &host));
    ferry_status status =
        pattern_write(&(pattern_range){e, &buffer.view, 0, size, host.view.base}, contents);
    memory_free(&host);
    TRY(status);
    TRY(on->backend->ipc_export(&buffer.view, &exported));
    if (exported.offset != 0)
        return fail(FERRY_UNSUPPORTED, "its buffer is not an allocation of its own");
    json_t *bytes = json_array();
    for (size_t i = 0; i < sizeof exported.handle; i++)
        json_array_append_new(bytes, json_integer(exported.handle[i]));
    *answer = json_pack("{so}", "handle", bytes);
    return FERRY_OK;
}
