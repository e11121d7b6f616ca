#include "tool/bench/ranks/ping_pong.h"

#include "tool/bench/course.h"
#include "tool/bench/library.h"
#include "tool/bench/ranks/bout.h"
#include "tool/bench/ranks/nccl.h"

enum { STARTER, ANSWERER, BYSTANDER };

typedef struct rally {
    team *ranks;
    const ping_pong_spec *spec;
    int role, peer;
    course buffers;
} rally;

static ferry_status pass(const rally *self, bool sends, size_t shift)
{
    const ping_pong_spec *spec = self->spec;
    ferry_comm *comm = self->ranks->comm;
    ferry_message_options how = {
        .size = sizeof how, .type = spec->type, .compression = spec->compression};
    return from_library(
        sends ? ferry_send(comm, self->buffers.src, shift, spec->size, self->peer, 0, &how, NULL)
              : ferry_receive(comm, self->buffers.dst, 0, spec->size, self->peer, 0, &how, NULL));
}

static ferry_status run_ours(void *state, size_t shift)
{
    const rally *self = state;
    if (self->role == BYSTANDER)
        return FERRY_OK;
    TRY(pass(self, self->role == STARTER, shift));
    return pass(self, self->role != STARTER, shift);
}

static ferry_status pass_by_nccl(const rally *self, bool sends, size_t shift)
{
    void *data = sends ? (char *)self->buffers.src_native + shift : self->buffers.dst_native;
    return nccl_message(self->spec->nccl, sends, data, self->spec->size, self->peer);
}

static ferry_status run_nccl(void *state, size_t shift)
{
    const rally *self = state;
    if (self->role == BYSTANDER)
        return FERRY_OK;
    TRY(pass_by_nccl(self, self->role == STARTER, shift));
    TRY(pass_by_nccl(self, self->role != STARTER, shift));
    return nccl_wait(self->spec->nccl);
}

static ferry_status run_staged(void *state, size_t shift)
{
    const rally *self = state;
    ferry_copy_options how = {.size = sizeof how, .route = FERRY_ROUTE_STAGED};
    if (self->role != STARTER)
        return FERRY_OK;
    return from_library(
        ferry_copy(self->buffers.dst, 0, self->buffers.src, shift, self->spec->size, &how));
}

/* One more trip shows what a message puts on the wire, and how each way goes. */
static ferry_status trace_links(rally *self, ping_pong_result *found)
{
    const int *pair = self->spec->ranks;
    ferry_peer_info before;
    TRY(team_link(self->ranks, pair[STARTER], pair[ANSWERER], &before));
    for (int to = ANSWERER; to >= STARTER; to--) {
        if (self->role != BYSTANDER)
            TRY(pass(self, self->role != to, 0));
        TRY(team_link(self->ranks, pair[to], pair[!to], &found->links[to]));
    }
    found->wire_bytes = found->links[STARTER].wire_bytes_sent - before.wire_bytes_sent;
    return FERRY_OK;
}

static ferry_status measure(rally *self, ping_pong_result *found)
{
    const ping_pong_spec *spec = self->spec;
    checker *check = self->role == BYSTANDER ? NULL : &self->buffers.checker;
    if (check)
        TRY(course_open(&self->buffers));
    entrant entrants[3] = {{.run = run_ours, .state = self, .checker = check}};
    entrant *next = entrants + 1;
    entrant *staged = spec->against_staged ? next++ : NULL;
    entrant *rival = spec->nccl && spec->nccl->comm ? next++ : NULL;
    if (staged)
        *staged = (entrant){
            .run = run_staged, .state = self, .checker = self->role == STARTER ? check : NULL};
    if (rival)
        *rival = (entrant){.run = run_nccl, .state = self, .checker = check};
    TRY(bout_run(self->ranks, entrants, (size_t)(next - entrants), spec->seconds));

    *found = (ping_pong_result){
        .seconds = entrants->seconds / 2,
        .staged_seconds = staged ? staged->seconds : 0,
        .nccl_seconds = rival ? rival->seconds / 2 : 0,
        .rounds = entrants->rounds,
        .wrong_at = {entrants->wrong_here, entrants->wrong_here},
        .staged_wrong = staged && staged->wrong,
        .nccl_wrong = rival && rival->wrong,
    };
    for (int side = STARTER; side <= ANSWERER; side++)
        TRY(team_share(self->ranks, spec->ranks[side], &found->wrong_at[side], sizeof(bool)));
    return trace_links(self, found);
}

ferry_status ping_pong_measure(team *ranks, const ping_pong_spec *spec, ping_pong_result *found)
{
    bool starts = ranks->rank == spec->ranks[STARTER];
    rally self = {
        .ranks = ranks,
        .spec = spec,
        .role = starts ? STARTER : BYSTANDER,
        .peer = spec->ranks[starts],
        .buffers = {.from = &ranks->station,
                    .to = &ranks->station,
                    .size = spec->size,
                    .payload = spec->payload},
    };
    if (ranks->rank == spec->ranks[ANSWERER])
        self.role = ANSWERER;
    ferry_status status = measure(&self, found);
    course_close(&self.buffers);
    return status;
}
