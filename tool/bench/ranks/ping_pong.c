#include "tool/bench/ranks/ping_pong.h"

#include <string.h>

#include "base/clock.h"
#include "tool/bench/bench_buffers.h"
#include "tool/bench/library.h"
#include "tool/bench/ranks/nccl.h"
#include "tool/bench/ranks/rank_timer.h"

enum { INITIATOR, RESPONDER, IDLE_RANK };

typedef struct round_trip {
    rank_group *ranks;
    const ping_pong_spec *spec;
    int role, peer;
    bench_buffers buffers;
} round_trip;

static ferry_status pass(const round_trip *self, bool sends, size_t shift)
{
    const ping_pong_spec *spec = self->spec;
    ferry_comm *comm = self->ranks->comms[0];
    ferry_message_options how = {
        .size = sizeof how, .type = spec->type, .compression = spec->compression};
    return from_library(
        sends ? ferry_send(comm, self->buffers.src, shift, spec->size, self->peer, 0, &how, NULL)
              : ferry_receive(comm, self->buffers.dst, 0, spec->size, self->peer, 0, &how, NULL));
}

static ferry_status run_ours(void *state, size_t shift)
{
    const round_trip *self = state;
    if (self->role == IDLE_RANK)
        return FERRY_OK;
    TRY(pass(self, self->role == INITIATOR, shift));
    return pass(self, self->role != INITIATOR, shift);
}

static ferry_status pass_by_nccl(const round_trip *self, bool sends, size_t shift)
{
    void *data = sends ? (char *)self->buffers.src_native + shift : self->buffers.dst_native;
    return nccl_message(self->spec->nccl, sends, data, self->spec->size, self->peer);
}

static ferry_status run_nccl(void *state, size_t shift)
{
    const round_trip *self = state;
    if (self->role == IDLE_RANK)
        return FERRY_OK;
    TRY(pass_by_nccl(self, self->role == INITIATOR, shift));
    TRY(pass_by_nccl(self, self->role != INITIATOR, shift));
    return rank_group_finish(self->ranks);
}

static ferry_status run_staged(void *state, size_t shift)
{
    const round_trip *self = state;
    ferry_copy_options how = {.size = sizeof how, .route = FERRY_ROUTE_STAGED};
    if (self->role != INITIATOR)
        return FERRY_OK;
    return from_library(
        ferry_copy(self->buffers.dst, 0, self->buffers.src, shift, self->spec->size, &how));
}

/* Makes one more round trip, to learn the bytes on the wire and the transport of each direction. */
static ferry_status trace_links(round_trip *self, ping_pong_result *found)
{
    const int *pair = self->spec->ranks;
    ferry_peer_info before;
    TRY(rank_group_link(self->ranks, pair[INITIATOR], pair[RESPONDER], &before));
    for (int to = RESPONDER; to >= INITIATOR; to--) {
        if (self->role != IDLE_RANK)
            TRY(pass(self, self->role != to, 0));
        TRY(rank_group_link(self->ranks, pair[to], pair[!to], &found->links[to]));
    }
    found->wire_bytes = found->links[INITIATOR].wire_bytes_sent - before.wire_bytes_sent;
    return FERRY_OK;
}

/* Each direction has its own proof, and a rank's report tells only of its latest message. */
static ferry_status await_proofs(round_trip *self)
{
    enum { PAUSE_MS = 20, MAX_PAUSES = 3000 };
    for (int pauses = 0; pauses < MAX_PAUSES; pauses++) {
        ping_pong_result seen;
        TRY(trace_links(self, &seen));
        if (!strstr(seen.links[INITIATOR].reason, " still ") &&
            !strstr(seen.links[RESPONDER].reason, " still "))
            break;
        clock_sleep(PAUSE_MS * NS_PER_MS);
    }
    return FERRY_OK;
}

static ferry_status measure(round_trip *self, ping_pong_result *found)
{
    const ping_pong_spec *spec = self->spec;
    checker *check = self->role == IDLE_RANK ? NULL : &self->buffers.checker;
    if (check)
        TRY(bench_buffers_open(&self->buffers));
    TRY(await_proofs(self));
    rank_variant variants[3] = {{.run = run_ours, .state = self, .checkers = {check}}};
    rank_variant *next = variants + 1;
    rank_variant *staged = spec->against_staged ? next++ : NULL;
    rank_variant *other = spec->nccl && spec->nccl->comms[0] ? next++ : NULL;
    if (staged)
        *staged = (rank_variant){
            .run = run_staged, .state = self, .checkers = {self->role == INITIATOR ? check : NULL}};
    if (other)
        *other = (rank_variant){.run = run_nccl, .state = self, .checkers = {check}};
    TRY(rank_timer_run(self->ranks, variants, (size_t)(next - variants), spec->seconds));

    *found = (ping_pong_result){
        .seconds = variants->seconds / 2,
        .staged_seconds = staged ? staged->seconds : 0,
        .nccl_seconds = other ? other->seconds / 2 : 0,
        .rounds = variants->rounds,
        .wrong_at = {variants->wrong_here, variants->wrong_here},
        .staged_wrong = staged && staged->wrong,
        .nccl_wrong = other && other->wrong,
    };
    for (int side = INITIATOR; side <= RESPONDER; side++)
        TRY(rank_group_broadcast(self->ranks, spec->ranks[side], &found->wrong_at[side],
                                 sizeof(bool)));
    return trace_links(self, found);
}

ferry_status ping_pong_measure(rank_group *ranks, const ping_pong_spec *spec,
                               ping_pong_result *found)
{
    bool starts = ranks->rank == spec->ranks[INITIATOR];
    round_trip self = {
        .ranks = ranks,
        .spec = spec,
        .role = starts ? INITIATOR : IDLE_RANK,
        .peer = spec->ranks[starts],
        .buffers = {.from = ranks->local,
                    .to = ranks->local,
                    .size = spec->size,
                    .payload = spec->payload},
    };
    if (ranks->rank == spec->ranks[RESPONDER])
        self.role = RESPONDER;
    ferry_status status = measure(&self, found);
    bench_buffers_close(&self.buffers);
    return status;
}
