#include "tool/bench/ranks/rank_group.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool/bench/library.h"

/* The rank to blame: one that failed itself is preferred to one that only saw another rank fail. */
static int first_failed_rank(const rank_group *self)
{
    int found = -1;
    for (int rank = 0; rank < self->size; rank++) {
        ferry_status status = self->statuses[rank];
        if (status != FERRY_OK && status != FERRY_RANK_FAILED)
            return rank;
        if (status != FERRY_OK && found < 0)
            found = rank;
    }
    return found;
}

/*
 * Fetches the failed rank's message in small fixed pieces, since the failure may be a lack of
 * memory.
 */
static ferry_status adopt_failure(rank_group *self, int culprit, char *sentence)
{
    ferry_status status = self->statuses[culprit];
    for (size_t at = 0; at < ERROR_TEXT_SIZE; at += sizeof status) {
        self->launcher->allgather(NULL, sentence + at, self->statuses, sizeof status);
        memcpy(sentence + at, &self->statuses[culprit], sizeof status);
    }
    self->failed = true;
    return fail(status, "on rank %d: %s", culprit, sentence);
}

ferry_status rank_group_agree(rank_group *self, ferry_status status)
{
    if (self->failed)
        return status;
    char sentence[ERROR_TEXT_SIZE] = "";
    if (status != FERRY_OK) {
        snprintf(sentence, sizeof sentence, "%s", error_text());
        if (self->comm) /* frees those that wait for this rank */
            ferry_comm_abort(self->comm, sentence);
    }
    self->launcher->allgather(NULL, &status, self->statuses, sizeof status);
    int culprit = first_failed_rank(self);
    return culprit < 0 ? status : adopt_failure(self, culprit, sentence);
}

ferry_status rank_group_gather(rank_group *self, const void *mine, size_t size, void **all)
{
    void *room = calloc((size_t)self->size, size);
    if (!room)
        return fail(FERRY_NO_MEMORY, "no memory for the ranks' results");
    ferry_status status = rank_group_agree(self, FERRY_OK);
    if (status != FERRY_OK) {
        free(room);
        return status;
    }
    self->launcher->allgather(NULL, mine, room, size);
    *all = room;
    return FERRY_OK;
}

ferry_status rank_group_max(rank_group *self, double *values, size_t count)
{
    double *all;
    TRY(rank_group_gather(self, values, count * sizeof *values, (void **)&all));
    for (size_t i = 0; i < count * (size_t)self->size; i++)
        if (all[i] > values[i % count])
            values[i % count] = all[i];
    free(all);
    return FERRY_OK;
}

ferry_status rank_group_broadcast(rank_group *self, int root, void *data, size_t size)
{
    char *all;
    TRY(rank_group_gather(self, data, size, (void **)&all));
    memcpy(data, all + (size_t)root * size, size);
    free(all);
    return FERRY_OK;
}

ferry_status rank_group_link(rank_group *self, int asking, int peer, ferry_peer_info *info)
{
    *info = (ferry_peer_info){.size = sizeof *info};
    if (self->rank == asking)
        TRY(from_library(ferry_comm_peer(self->comm, peer, info)));
    return rank_group_broadcast(self, asking, info, sizeof *info);
}

static ferry_status find_listed(rank_group *self, const char *list, ferry_device **device)
{
    int count = 1;
    for (const char *at = list; *at; at++)
        count += *at == ',';
    for (int skip = self->local_rank % count; skip > 0; skip--)
        list += strcspn(list, ",") + 1;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(list, ","), list);
    return from_library(ferry_device_find(self->context, name, device));
}

/* Ranks devices as defaults. CUDA is highest, so that a card is not used again through OpenCL. */
static int default_priority(const ferry_device_info *info)
{
    if (info->api == FERRY_API_HOST)
        return 0;
    if (info->api == FERRY_API_CUDA)
        return 3;
    return info->kind == FERRY_DEVICE_GPU ? 2 : 1;
}

/* Lists the devices that have the highest default_priority(). */
static ferry_status list_default(rank_group *self, char *list, size_t room)
{
    size_t count;
    size_t used = 0;
    int best = 0;
    TRY(from_library(ferry_device_count(self->context, &count)));
    for (size_t i = 0; i < count; i++) {
        ferry_device *device;
        ferry_device_info info;
        TRY(from_library(ferry_device_at(self->context, i, &device)));
        TRY(describe_device(device, &info));
        if (default_priority(&info) > best) {
            best = default_priority(&info);
            used = 0;
        }
        if (default_priority(&info) == best && used + strlen(info.name) + 2 <= room)
            used += (size_t)snprintf(list + used, room - used, "%s%s", used ? "," : "", info.name);
    }
    return FERRY_OK;
}

static ferry_status open_local_device(rank_group *self, const char *devices)
{
    char list[1024] = "";
    ferry_device *device;
    TRY(from_library(ferry_open(NULL, &self->context)));
    if (!devices)
        TRY(list_default(self, list, sizeof list));
    TRY(find_listed(self, devices ? devices : list, &device));
    return bench_device_open(&self->local, self->context, device);
}

static ferry_status introduce(rank_group *self)
{
    const ferry_device_info *info = &self->local.info;
    member me = {.api = info->api, .kind = info->kind, .local_rank = self->local_rank};
    gethostname(me.host, sizeof me.host - 1);
    snprintf(me.name, sizeof me.name, "%s", info->name);
    snprintf(me.model, sizeof me.model, "%s", info->model);
    snprintf(me.pci, sizeof me.pci, "%s", info->pci);
    snprintf(me.uuid, sizeof me.uuid, "%s", info->uuid);
    return rank_group_gather(self, &me, sizeof me, (void **)&self->members);
}

/* The ranks of a node take turns, so that they do not disturb each other's timings. */
static ferry_status warm_up(rank_group *self)
{
    double last_turn = self->local_rank;
    TRY(rank_group_max(self, &last_turn, 1));
    for (int turn = 0; turn <= (int)last_turn; turn++) {
        if (turn == self->local_rank && !bench_device_is_host(&self->local))
            TRY(from_library(ferry_warmup(self->local.device, self->local.device)));
        TRY(rank_group_agree(self, FERRY_OK));
    }
    return FERRY_OK;
}

static ferry_status connect_ranks(rank_group *self, const rank_group_spec *spec)
{
    ferry_comm_options options = {.size = sizeof options,
                                  .device = self->local.device,
                                  .timeout_ms = spec->timeout_ms,
                                  .transport = spec->transport};
    TRY(from_library(ferry_comm_create(self->context, self->rank, self->size,
                                       self->launcher->allgather, NULL, &options, &self->comm)));
    for (int rank = 0; rank < self->size; rank++) {
        ferry_peer_info info = {.size = sizeof info};
        TRY(from_library(ferry_comm_peer(self->comm, rank, &info)));
        self->members[rank].node = info.node;
    }
    return FERRY_OK;
}

ferry_status rank_group_open(rank_group *self, const rank_group_spec *spec)
{
    *self = (rank_group){.asked = spec->transport};
    TRY(launcher_start(&self->launcher, &self->rank, &self->size, &self->local_rank));
    self->statuses = calloc((size_t)self->size, sizeof *self->statuses);
    if (!self->statuses)
        return fail(FERRY_NO_MEMORY, "no memory for %d ranks", self->size);
    TRY(open_local_device(self, spec->devices));
    TRY(introduce(self));
    TRY(warm_up(self));
    return connect_ranks(self, spec);
}

ferry_status rank_group_close(rank_group *self, ferry_status status)
{
    if (!self->statuses) /* exiting without MPI_Finalize makes the launcher end the job */
        return status;
    status = rank_group_agree(self, status);
    char sentence[ERROR_TEXT_SIZE];
    snprintf(sentence, sizeof sentence, "%s", error_text());
    ferry_comm_destroy(self->comm);
    bench_device_close(&self->local);
    ferry_status closed = ferry_close(self->context);
    self->launcher->finish();
    free(self->members);
    free(self->statuses);
    return status == FERRY_OK ? from_library(closed) : fail(status, "%s", sentence);
}

ferry_device_info member_info(const member *self)
{
    return (ferry_device_info){.name = self->name,
                               .model = self->model,
                               .pci = self->pci,
                               .uuid = self->uuid,
                               .api = self->api,
                               .kind = self->kind};
}

bool members_share_card(const member *a, const member *b)
{
    if (a->api == FERRY_API_HOST || b->api == FERRY_API_HOST || strcmp(a->host, b->host) != 0)
        return false;
    if (*a->pci && *b->pci)
        return strcmp(a->pci, b->pci) == 0;
    return *a->uuid && *b->uuid ? strcmp(a->uuid, b->uuid) == 0 : strcmp(a->name, b->name) == 0;
}

bool rank_group_shares_cards(const rank_group *self)
{
    for (int a = 0; a < self->size; a++)
        for (int b = 0; b < a; b++)
            if (members_share_card(&self->members[a], &self->members[b]))
                return true;
    return false;
}
