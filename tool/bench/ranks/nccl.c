#include "tool/bench/ranks/nccl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "tool/bench/ranks/nccl_api.h"

#define DECLARE(name, ...) ncclResult_t (*name)(__VA_ARGS__);
static struct {
    NCCL_FUNCTIONS(DECLARE)
} nccl;

#define NCCL_CALL(name, ...) check(nccl.name(__VA_ARGS__), "nccl" #name)

static ferry_status check(ncclResult_t result, const char *call)
{
    return result == 0 ? FERRY_OK
                       : fail(FERRY_DRIVER_ERROR, "%s failed with %u; NCCL_DEBUG=WARN shows why",
                              call, result);
}

static bool resolve(void *library, const char *symbol, void *slot)
{
    void *address = dlsym(library, symbol);
    memcpy(slot, &address, sizeof address);
    return address != NULL;
}

static bool load(void)
{
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
#define RESOLVE(name, ...) &&resolve(library, "nccl" #name, &nccl.name)
    return library NCCL_FUNCTIONS(RESOLVE);
}

static const char *obstacle_to(const rank_group *ranks)
{
    for (int rank = 0; rank < ranks->size; rank++)
        if (ranks->members[rank].api != FERRY_API_CUDA ||
            !strstr(ranks->members[rank].model, "NVIDIA"))
            return "it takes only CUDA buffers on NVIDIA GPUs";
    return rank_group_shares_cards(ranks) ? "it refuses ranks that share a card" : NULL;
}

/* Unless `worked` is true on every rank, NCCL is left out and `sentence` is kept as the reason. */
static ferry_status require(nccl_baseline *self, bool worked, const char *sentence)
{
    double failed = !worked;
    TRY(rank_group_max(self->ranks, &failed, 1));
    if (failed > 0)
        snprintf(self->why_absent, sizeof self->why_absent, "%s", sentence);
    return FERRY_OK;
}

static ferry_status join(nccl_baseline *self)
{
    rank_group *ranks = self->ranks;
    const char *refusal = "it did not start; NCCL_DEBUG=WARN shows why";
    ncclUniqueId id = {{0}};
    TRY(cuda_raw_queue_enter(&ranks->local.out));
    TRY(require(self, ranks->rank != 0 || nccl.GetUniqueId(&id) == 0, refusal));
    if (*self->why_absent)
        return FERRY_OK;
    TRY(rank_group_broadcast(ranks, 0, &id, sizeof id));
    if (nccl.CommInitRank(&self->comm, ranks->size, id, ranks->rank) != 0)
        self->comm = NULL;
    TRY(require(self, self->comm != NULL, refusal));
    if (*self->why_absent)
        nccl_close(self);
    return FERRY_OK;
}

ferry_status nccl_open(nccl_baseline *self, rank_group *ranks)
{
    *self = (nccl_baseline){.ranks = ranks};
    const char *obstacle = obstacle_to(ranks);
    TRY(require(self, !obstacle && load(),
                obstacle ? obstacle : "libnccl.so.2 does not load on every rank"));
    return *self->why_absent ? FERRY_OK : join(self);
}

/* Unlike ncclCommDestroy, this does not wait for a rank that has failed. */
void nccl_close(nccl_baseline *self)
{
    if (self->comm)
        nccl.CommAbort(self->comm);
    self->comm = NULL;
}

ferry_status nccl_message(nccl_baseline *self, bool sends, void *data, size_t size, int peer)
{
    raw_queue *on = &self->ranks->local.out;
    TRY(cuda_raw_queue_enter(on));
    return sends ? NCCL_CALL(Send, data, size, NCCL_API_INT8, peer, self->comm, on->queue)
                 : NCCL_CALL(Recv, data, size, NCCL_API_INT8, peer, self->comm, on->queue);
}

static ferry_status all_to_all(nccl_baseline *self, char *dst, char *src, size_t size)
{
    ferry_status status = FERRY_OK;
    TRY(check(nccl.GroupStart(), "ncclGroupStart"));
    for (int peer = 0; peer < self->ranks->size && status == FERRY_OK; peer++) {
        status = nccl_message(self, true, src + (size_t)peer * size, size, peer);
        if (status == FERRY_OK)
            status = nccl_message(self, false, dst + (size_t)peer * size, size, peer);
    }
    TRY(check(nccl.GroupEnd(), "ncclGroupEnd"));
    return status;
}

ferry_status nccl_collective(nccl_baseline *self, collective_op op, void *dst, void *src,
                             size_t count, ferry_type type)
{
    static const ncclDataType_t types[] = {
        [FERRY_TYPE_BF16] = NCCL_API_BF16,   [FERRY_TYPE_FP16] = NCCL_API_FP16,
        [FERRY_TYPE_FP32] = NCCL_API_FP32,   [FERRY_TYPE_FP64] = NCCL_API_FP64,
        [FERRY_TYPE_INT32] = NCCL_API_INT32, [FERRY_TYPE_INT64] = NCCL_API_INT64,
    };
    raw_queue *on = &self->ranks->local.out;
    ncclDataType_t as = types[type];
    TRY(cuda_raw_queue_enter(on));
    switch (op) {
    case OP_BROADCAST: /* in place on the root, as ours is */
        return NCCL_CALL(Broadcast, src, self->ranks->rank == 0 ? src : dst, count, as, 0,
                         self->comm, on->queue);
    case OP_REDUCE:
        return NCCL_CALL(Reduce, src, dst, count, as, NCCL_API_SUM, 0, self->comm, on->queue);
    case OP_ALL_REDUCE:
        return NCCL_CALL(AllReduce, src, dst, count, as, NCCL_API_SUM, self->comm, on->queue);
    case OP_ALL_GATHER:
        return NCCL_CALL(AllGather, src, dst, count, as, self->comm, on->queue);
    case OP_REDUCE_SCATTER:
        return NCCL_CALL(ReduceScatter, src, dst, count, as, NCCL_API_SUM, self->comm, on->queue);
    default:
        return all_to_all(self, dst, src, count * element_width(type));
    }
}

ferry_status nccl_wait(nccl_baseline *self)
{
    raw_queue *on = &self->ranks->local.out;
    return on->ops->finish(on);
}
