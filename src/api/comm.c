/* Creating and ending communicators, and what they need of a context. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "comm/call.h"
#include "engine/progress.h"
#include "select/select.h"

static ferry_buffer *buffer_of(const allocation *memory)
{
    return (ferry_buffer *)((const char *)memory - offsetof(ferry_buffer, memory.view));
}

static ferry_status plan_copy(void *context, const copy_desc *desc, plan *out)
{
    return choose_plan(context, desc, &(ferry_copy_options){0}, WAIT_IF_FORCED, out);
}

static ferry_status prove_peer(ferry_context *context, const device *dst, const device *src)
{
    pair *which;
    TRY(pair_find(context->pairs, &(pair_key){.dst = dst, .src = src}, &which));
    pair_request(context->pairs, which, PROTOCOL_BIT(PROTOCOL_PEER));
    const proof_result *found = &pair_known(which)->protocols[PROTOCOL_PEER];
    if (found->result == FERRY_VERDICT_OK)
        return FERRY_OK;
    if (found->result == FERRY_VERDICT_UNTRIED && !*found->detail)
        return fail(FERRY_TIMEOUT, "peer copies between the two GPUs are still being proven");
    return fail(FERRY_UNSUPPORTED, "no peer copies from %s to %s: %s", src->name, dst->name,
                found->detail);
}

static ferry_status prove_peers(void *argument, endpoint *ours, const char *their_uuid)
{
    ferry_context *context = argument;
    const device *devices;
    size_t count;
    if (context->engine->config.disabled_routes & FERRY_ROUTE_BIT(FERRY_ROUTE_PEER))
        return fail(FERRY_UNSUPPORTED, "peer copies are disabled by a setting");
    TRY(engine_devices(context->engine, ours->backend->api, &devices, &count));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(devices[i].uuid, their_uuid) != 0)
            continue;
        TRY(prove_peer(context, &devices[i], ours->device));
        return prove_peer(context, ours->device, &devices[i]);
    }
    return fail(FERRY_UNSUPPORTED, "the receiver's process does not see the sender's GPU");
}

static ferry_status allocate(void *context, endpoint *at, size_t size, const allocation **out)
{
    ferry_buffer *buffer;
    TRY(buffer_allocate_on(context, at, size, &buffer));
    *out = &buffer->memory.view;
    return FERRY_OK;
}

static void release(const allocation *memory)
{
    ferry_buffer_release(buffer_of(memory));
}

static void hold(const allocation *memory)
{
    buffer_hold(buffer_of(memory));
}

static void drop(const allocation *memory)
{
    buffer_drop(buffer_of(memory));
}

static bool released(const allocation *memory)
{
    return buffer_of(memory)->released;
}

void comm_handle_drop(ferry_comm *ranks)
{
    if (--ranks->refcount > 0)
        return;
    ferry_context *context = ranks->header.context;
    if (ranks->inner)
        comm_destroy(ranks->inner);
    pthread_mutex_destroy(&ranks->scratch_lock);
    free(ranks);
    context_drop(context);
}

static ferry_status read_comm_options(ferry_context *context, const ferry_comm_options *given,
                                      comm_spec *spec)
{
    const settings *config = &context->engine->config;
    ferry_comm_options known;
    TRY(read_options(given, &known, sizeof known, "ferry_comm_options"));
    if ((unsigned)known.transport > FERRY_TRANSPORT_NET)
        return fail(FERRY_INVALID, "ferry_comm_options.transport must be auto, ipc, shm or net");
    if (known.device) {
        TRY(handle_check(known.device, HANDLE_DEVICE, "the communicator's device"));
        spec->device = known.device->device;
    }
    spec->timeout_ms = known.timeout_ms ? known.timeout_ms : config->comm_timeout_ms;
    spec->transport = known.transport ? known.transport : config->transport;
    return progress_start(context->engine->background);
}

static ferry_status identify(ferry_context *context, uint64_t *id)
{
    pthread_mutex_lock(&context->lock);
    if (!context->id && getrandom(&context->id, sizeof context->id, 0) != sizeof context->id)
        context->id = 0;
    *id = context->id;
    pthread_mutex_unlock(&context->lock);
    return *id ? FERRY_OK : fail(FERRY_SYSTEM_ERROR, "the system gives no random bytes");
}

static ferry_comm *create_handle(ferry_context *context, int rank, int size)
{
    ferry_comm *ranks = calloc(1, sizeof *ranks);
    if (!ranks)
        return NULL;
    ranks->header = handle_new(HANDLE_COMM, context);
    ranks->refcount = 1;
    ranks->rank = rank;
    ranks->size = size;
    ranks->remote.header = handle_new(HANDLE_BUFFER, context);
    ranks->remote.size = SIZE_MAX / 2;
    ranks->remote.memory.view =
        (allocation){.endpoint = context->engine->host, .size = SIZE_MAX / 2, .space = ranks};
    pthread_mutex_init(&ranks->scratch_lock, NULL);
    context_hold(context);
    return ranks;
}

ferry_status ferry_comm_create(ferry_context *context, int rank, int size,
                               ferry_allgather *allgather, void *argument,
                               const ferry_comm_options *options, ferry_comm **comm)
{
    TRY(handle_check_open(context, HANDLE_CONTEXT, "the context"));
    TRY(check_given(comm, "the place for the communicator"));
    if (!allgather)
        return fail(FERRY_INVALID, "the all-gather callback is NULL");
    if (size < 1 || size > FERRY_MAX_RANKS || rank < 0 || rank >= size)
        return fail(FERRY_INVALID, "there is no rank %d of %d: a communicator has 1 to %d ranks",
                    rank, size, FERRY_MAX_RANKS);
    ferry_comm *ranks = create_handle(context, rank, size);
    if (!ranks)
        return fail(FERRY_NO_MEMORY, "no memory for a communicator");

    comm_spec spec = {.engine = context->engine,
                      .services = {context, plan_copy, prove_peers, allocate, release, hold, drop,
                                   released, &ranks->remote.memory.view},
                      .rank = rank,
                      .size = size,
                      .allgather = allgather,
                      .argument = argument};
    char problem[ERROR_TEXT_SIZE];
    ferry_status own = read_comm_options(context, options, &spec);
    if (own == FERRY_OK)
        own = identify(context, &spec.context_id);
    if (own != FERRY_OK)
        spec.problem = memcpy(problem, error_text(), sizeof problem);
    ferry_status status = comm_create(&spec, &ranks->inner);
    if (status != FERRY_OK) {
        comm_handle_drop(ranks);
        return own != FERRY_OK ? fail(own, "%s", problem) : status;
    }
    context->communicators++;
    *comm = ranks;
    return FERRY_OK;
}

ferry_status ferry_comm_destroy(ferry_comm *comm)
{
    if (!comm)
        return FERRY_OK;
    TRY(handle_check(comm, HANDLE_COMM, "the communicator"));
    comm->header.kind = 0;
    comm_close(comm->inner);
    ferry_buffer_release(comm->scratch);
    comm->header.context->communicators--;
    comm_handle_drop(comm);
    return FERRY_OK;
}

ferry_status ferry_comm_abort(ferry_comm *comm, const char *reason)
{
    TRY(handle_check(comm, HANDLE_COMM, "the communicator"));
    comm_abort(comm->inner, reason);
    return FERRY_OK;
}

int ferry_comm_rank(ferry_comm *comm)
{
    return handle_check(comm, HANDLE_COMM, "the communicator") == FERRY_OK ? comm->rank : -1;
}

int ferry_comm_size(ferry_comm *comm)
{
    return handle_check(comm, HANDLE_COMM, "the communicator") == FERRY_OK ? comm->size : -1;
}

ferry_status ferry_comm_peer(ferry_comm *comm, int rank, ferry_peer_info *info)
{
    ferry_peer_info known;
    TRY(handle_check(comm, HANDLE_COMM, "the communicator"));
    TRY(call_check_rank(comm, rank, "the rank"));
    comm_describe_peer(comm->inner, rank, &known);
    return write_result(info, &known, sizeof known, "ferry_peer_info");
}

const char *ferry_transport_name(ferry_transport transport)
{
    return transport_name(transport);
}
