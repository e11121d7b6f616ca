/*
 * The bootstrap: all-gathers that tell each rank where the others are, the job's secret, and UCX's
 * addresses.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "comm/internal.h"
#include "comm/window/window.h"

#define MAX_ADDRESS (256 * KIB)
/* In place of a version. */
enum { NO_MEMORY_TO_JOIN = 0 };

/* Ranks whose node_ids are equal can share memory. */
typedef struct node_id {
    char boot[40];
    uint64_t ipc_namespace, user;
} node_id;

typedef struct rank_info {
    int32_t rank, size, transport, numa_node;
    node_id node;
    uint64_t context_id;
    uint8_t secret[SECRET_SIZE];
    char pci[24];
    char device_uuid[40];
    int32_t device_api;
    char problem[200];
} rank_info;

typedef struct rank_address {
    int32_t box_id, liveness_id, board_id;
    uint64_t address_size;
    char problem[200];
} rank_address;

static ferry_status gather(const comm_spec *spec, const void *mine, void *all, size_t size)
{
    if (spec->allgather(spec->argument, mine, all, size) != 0)
        return fail(FERRY_SYSTEM_ERROR, "the all-gather callback failed");
    return FERRY_OK;
}

/* The version is gathered first and by itself, so that ranks of any two versions can read it. */
static ferry_status check_versions(const comm_spec *spec, uint32_t *versions)
{
    uint32_t mine = WIRE_VERSION;
    TRY(gather(spec, &mine, versions, sizeof mine));
    for (int r = 0; r < spec->size; r++) {
        if (versions[r] == NO_MEMORY_TO_JOIN)
            return fail(FERRY_RANK_FAILED,
                        "rank %d cannot join: it has no memory for a communicator", r);
        if (versions[r] != mine)
            return fail(FERRY_UNSUPPORTED, "rank %d has version %u of the wire format, not %u", r,
                        versions[r], mine);
    }
    return FERRY_OK;
}

ferry_status comm_decline(const comm_spec *spec)
{
    /* Nobody reads the result, so one static buffer serves every thread. */
    static uint32_t versions[FERRY_MAX_RANKS];
    static const uint32_t mine = NO_MEMORY_TO_JOIN;
    gather(spec, &mine, versions, sizeof mine);
    return fail(FERRY_NO_MEMORY, "no memory for a communicator of %d ranks", spec->size);
}

static void describe_rank(const comm_spec *spec, rank_info *me)
{
    memset(me, 0, sizeof *me);
    me->rank = spec->rank;
    me->size = spec->size;
    me->transport = (int32_t)spec->transport;
    me->node.user = geteuid();
    if (spec->device) {
        me->numa_node = spec->device->numa_node;
        me->device_api = spec->device->backend->api;
        snprintf(me->device_uuid, sizeof me->device_uuid, "%s", spec->device->uuid);
        memcpy(me->pci, spec->device->pci, sizeof me->pci);
    }
    struct stat ipc;
    if (stat("/proc/self/ns/ipc", &ipc) == 0)
        me->node.ipc_namespace = ipc.st_ino;
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!file || !fgets(me->node.boot, sizeof me->node.boot, file))
        gethostname(me->node.boot, sizeof me->node.boot - 1);
    if (file)
        fclose(file);
    if (getrandom(me->secret, sizeof me->secret, 0) != sizeof me->secret)
        snprintf(me->problem, sizeof me->problem, "the system gave no random bytes for a secret");
    if (context_id(spec->context, &me->context_id) != FERRY_OK ||
        progress_start(spec->context->engine->background) != FERRY_OK)
        snprintf(me->problem, sizeof me->problem, "%s", error_text());
    if (spec->problem)
        snprintf(me->problem, sizeof me->problem, "%s", spec->problem);
}

static ferry_status check_problem(int rank, char *problem, size_t size)
{
    clean_text(problem, size);
    return *problem ? fail(FERRY_RANK_FAILED, "rank %d cannot join: %s", rank, problem) : FERRY_OK;
}

static ferry_status check_rank_infos(const communicator *c, rank_info *all)
{
    for (int r = 0; r < c->size; r++) {
        TRY(check_problem(r, all[r].problem, sizeof all[r].problem));
        if (all[r].rank != r || all[r].size != c->size ||
            (uint32_t)all[r].transport > FERRY_TRANSPORT_NET)
            return fail(FERRY_INVALID, "place %d of the all-gather holds rank %d of %d, not of %d",
                        r, all[r].rank, all[r].size, c->size);
    }
    return FERRY_OK;
}

static int by_node(const void *a, const void *b, void *infos)
{
    const rank_info *all = infos;
    const rank_info *x = &all[*(const int *)a];
    const rank_info *y = &all[*(const int *)b];
    int order = memcmp(&x->node, &y->node, sizeof x->node);
    return order ? order : x->rank - y->rank;
}

typedef struct placement {
    const peer *peers;
    const rank_info *all;
} placement;

/* PCI addresses are handed out depth first, so their order walks the tree. */
static int by_topology(const void *a, const void *b, void *argument)
{
    const placement *known = argument;
    int x = *(const int *)a;
    int y = *(const int *)b;
    if (known->peers[x].node != known->peers[y].node)
        return known->peers[x].node < known->peers[y].node ? -1 : 1;
    if (known->all[x].numa_node != known->all[y].numa_node)
        return known->all[x].numa_node < known->all[y].numa_node ? -1 : 1;
    int order = memcmp(known->all[x].pci, known->all[y].pci, sizeof known->all[x].pci);
    return order ? order : x - y;
}

/* Nodes are numbered by their lowest ranks, so that a run's order does not depend on a boot id. */
static void find_nodes(communicator *c, rank_info *all)
{
    int *order = c->ring_order;
    for (int r = 0; r < c->size; r++)
        order[r] = r;
    qsort_r(order, (size_t)c->size, sizeof *order, by_node, all);
    for (int i = 0, first = 0; i < c->size; i++) {
        if (memcmp(&all[order[i]].node, &all[order[first]].node, sizeof(node_id)) != 0)
            first = i;
        c->peers[order[i]].node = order[first];
        c->peers[order[i]].local_rank = (size_t)(i - first);
    }
    for (int r = 0, nodes = 0; r < c->size; r++)
        c->peers[r].node = c->peers[r].local_rank == 0 ? nodes++ : c->peers[c->peers[r].node].node;
    qsort_r(order, (size_t)c->size, sizeof *order, by_topology, &(placement){c->peers, all});
}

static void init_peer(communicator *c, peer *other, const rank_info *them, const rank_info *me)
{
    bool near = other->node == c->peers[c->rank].node;
    other->rank = them->rank;
    other->waits_for = -1;
    other->device_api = (ferry_api)them->device_api;
    memcpy(other->device_uuid, them->device_uuid, sizeof other->device_uuid);
    clean_text(other->device_uuid, sizeof other->device_uuid);
    if (other->rank != c->rank)
        other->requested =
            (ferry_transport)(them->transport > me->transport ? them->transport : me->transport);
    other->same_context = near && them->context_id == me->context_id;
    other->control_transport =
        near && other->requested != FERRY_TRANSPORT_NET ? FERRY_TRANSPORT_SHM : FERRY_TRANSPORT_NET;
    other->info.transport = other->control_transport;
    other->info.node = (uint32_t)other->node;
    snprintf(other->info.reason, sizeof other->info.reason, "%s",
             other->control_transport == FERRY_TRANSPORT_SHM ? "the ranks are on one node"
             : near                                          ? "a setting asks for it"
                    : "the ranks differ in host, IPC namespace or user, so they share no memory");
    if (near)
        c->neighbours[c->neighbour_count++] = other->rank;
}

static ferry_status open_own_end(communicator *c, rank_address *me)
{
    TRY(mailbox_create(c->neighbour_count, &c->box));
    TRY(segment_create(1, &c->liveness));
    TRY(window_prepare(c, &me->board_id));
    me->box_id = c->box.memory.id;
    me->liveness_id = c->liveness.id;
    for (int r = 0; r < c->size && !c->net; r++) {
        if (c->peers[r].control_transport == FERRY_TRANSPORT_NET)
            TRY(net_open(&c->net));
    }
    size_t size = 0;
    if (c->net)
        net_address(c->net, &size);
    me->address_size = size;
    return control_open(c);
}

static ferry_status exchange_ucx_addresses(communicator *c, const comm_spec *spec, size_t size)
{
    char *all = c->addresses = calloc((size_t)c->size + 1, size);
    if (!all)
        return fail(FERRY_NO_MEMORY, "no memory for the ranks' addresses");
    char *mine = all + (size_t)c->size * size;
    if (c->net) {
        size_t own_size;
        const void *address = net_address(c->net, &own_size);
        memcpy(mine, address, min_size(own_size, size));
    }
    for (int r = 0; r < c->size; r++)
        c->peers[r].address = all + (size_t)r * size;
    return gather(spec, mine, all, size);
}

static ferry_status exchange_rank_addresses(communicator *c, const comm_spec *spec,
                                            rank_address *all)
{
    rank_address me = {0};
    if (open_own_end(c, &me) != FERRY_OK)
        snprintf(me.problem, sizeof me.problem, "%s", error_text());
    TRY(gather(spec, &me, all, sizeof me));
    size_t largest = 0;
    for (int r = 0; r < c->size; r++) {
        TRY(check_problem(r, all[r].problem, sizeof all[r].problem));
        if (all[r].address_size > MAX_ADDRESS)
            return fail(FERRY_INVALID, "rank %d has a UCX address of a size beyond belief", r);
        c->peers[r].box_id = all[r].box_id;
        c->peers[r].liveness_id = all[r].liveness_id;
        largest = max_size(largest, all[r].address_size);
    }
    window_open(c, all[0].board_id);
    return largest ? exchange_ucx_addresses(c, spec, largest) : FERRY_OK;
}

/* `buffer` is large enough for the result of each all-gather. */
static ferry_status exchange_all(communicator *c, const comm_spec *spec, void *buffer)
{
    rank_info me;
    rank_info *all = buffer;
    TRY(check_versions(spec, buffer));
    describe_rank(spec, &me);
    TRY(gather(spec, &me, all, sizeof me));
    TRY(check_rank_infos(c, all));
    memcpy(c->secret, all[0].secret, sizeof c->secret);
    memcpy(&c->random, me.secret + sizeof c->random, sizeof c->random);
    find_nodes(c, all);
    for (int r = 0; r < c->size; r++)
        init_peer(c, &c->peers[r], &all[r], &me);
    return exchange_rank_addresses(c, spec, buffer);
}

ferry_status comm_bootstrap(communicator *c, const comm_spec *spec)
{
    size_t size = (size_t)spec->size;
    c->ring_order = calloc(size, sizeof(int));
    c->peers = calloc(size, sizeof(peer));
    c->neighbours = calloc(size, sizeof(int));
    void *buffer = calloc(size, max_size(sizeof(rank_info), sizeof(rank_address)));
    ferry_status status = buffer && c->ring_order && c->peers && c->neighbours
                              ? exchange_all(c, spec, buffer)
                              : comm_decline(spec);
    free(buffer);
    return status;
}
