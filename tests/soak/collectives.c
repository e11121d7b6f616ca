/* A communicator with a rank on every device, driven by one thread through groups. */
#include <string.h>

#include <gpuferry/comm.h>

#include "soak.h"

typedef enum operation { ALL_REDUCE, ALL_GATHER, ALL_TO_ALL, BROADCAST, OPERATIONS } operation;

static const char *const names[OPERATIONS] = {"all-reduce", "all-gather", "all-to-all",
                                              "broadcast"};

/* Every buffer holds `count` words for each rank. */
typedef struct rank_group {
    size_t ranks, count;
    int root;
    ferry_comm *comms[SOAK_MAX_DEVICES];
    mirror dst[SOAK_MAX_DEVICES], src[SOAK_MAX_DEVICES];
} rank_group;

static ferry_status start(rank_group *t, operation op, size_t rank)
{
    ferry_comm *comm = t->comms[rank];
    ferry_buffer *dst = t->dst[rank].buffer;
    ferry_buffer *src = t->src[rank].buffer;
    switch (op) {
    case ALL_REDUCE:
        return ferry_all_reduce(comm, dst, 0, src, 0, t->count * t->ranks, FERRY_TYPE_INT32,
                                FERRY_SUM, NULL, NULL);
    case ALL_GATHER:
        return ferry_all_gather(comm, dst, 0, src, 0, t->count, FERRY_TYPE_INT32, NULL, NULL);
    case ALL_TO_ALL:
        return ferry_all_to_all(comm, dst, 0, src, 0, t->count, FERRY_TYPE_INT32, NULL, NULL);
    default:
        return ferry_broadcast(comm, dst, 0, t->count * t->ranks, FERRY_TYPE_INT32, t->root, NULL,
                               NULL);
    }
}

static uint32_t *words(const mirror *data)
{
    return (uint32_t *)(void *)data->expected;
}

static uint32_t expected_word(const rank_group *t, operation op, size_t rank, size_t i)
{
    uint32_t sum = 0;
    switch (op) {
    case ALL_REDUCE:
        for (size_t other = 0; other < t->ranks; other++)
            sum += words(&t->src[other])[i];
        return sum;
    case ALL_GATHER:
        return words(&t->src[i / t->count])[i % t->count];
    case ALL_TO_ALL:
        return words(&t->src[i / t->count])[rank * t->count + i % t->count];
    default:
        return words(&t->dst[t->root])[i];
    }
}

static void run(worker *self, rank_group *t, operation op)
{
    t->count = 1 + random_below(self, (size_t)64 << random_below(self, 11));
    t->root = (int)random_below(self, t->ranks);
    size_t total = t->count * t->ranks;
    for (size_t rank = 0; rank < t->ranks; rank++) {
        t->dst[rank] = mirror_create(self, self->devices[rank], total * sizeof(uint32_t));
        t->src[rank] = mirror_create(self, self->devices[rank], total * sizeof(uint32_t));
        mirror_upload(self, &t->dst[rank]);
        mirror_upload(self, &t->src[rank]);
    }
    MUST(ferry_group_start());
    for (size_t rank = 0; rank < t->ranks; rank++)
        soak_require(start(t, op, rank), names[op]);
    soak_require(ferry_group_end(), names[op]);
    for (size_t rank = 0; rank < t->ranks; rank++) {
        for (size_t i = 0; i < total; i++)
            words(&t->dst[rank])[i] = expected_word(t, op, rank, i);
        mirror_check(self, &t->dst[rank], names[op]);
    }
    for (size_t rank = 0; rank < t->ranks; rank++) {
        mirror_release(&t->dst[rank]);
        mirror_release(&t->src[rank]);
    }
    self->collectives++;
}

void soak_collectives(worker *self)
{
    rank_group t = {.ranks = self->device_count};
    MUST(ferry_comm_create_local(self->context, self->devices, (int)t.ranks, NULL, t.comms));
    for (operation op = 0; op < OPERATIONS; op++)
        run(self, &t, op);
    for (size_t rank = 0; rank < t.ranks; rank++)
        MUST(ferry_comm_destroy(t.comms[rank]));
}
