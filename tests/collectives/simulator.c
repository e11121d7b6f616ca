#include "collectives/simulator.h"

#include "base/array.h"
#include "support/test.h"

typedef struct write_record {
    size_t start;
    contents what;
} write_record;

/* Later writes hide earlier ones. */
typedef struct memory {
    write_record *writes;
    size_t count, capacity;
} memory;

/* An area's place. In place, the input and the result lie in one memory. */
typedef struct view {
    memory *in;
    size_t base, size;
} view;

typedef struct rank_state {
    schedule rounds;
    memory memories[AREA_COUNT];
    view areas[AREA_COUNT];
    size_t first, end; /* the actions of the current round */
    size_t pending;    /* of those */
    bool *ended;
    uint64_t heard;   /* the ranks that it had heard from when the round began */
    uint64_t hearing; /* and since */
    size_t message_rounds;
} rank_state;

struct simulation {
    const char *name;
    int size;
    rank_state ranks[MAX_SIMULATED_RANKS];
};

#define check(condition) \
    ((condition) ? (void)0 : fail_test("%s: %s is false", self->name, #condition))

static void record(memory *to, size_t start, contents what)
{
    require(array_reserve(&to->writes, &to->capacity, to->count + 1, sizeof *to->writes));
    to->writes[to->count++] = (write_record){start, what};
}

static contents look_up(const memory *in, size_t offset, size_t limit)
{
    for (size_t i = in->count; i-- > 0;) {
        const write_record *write = &in->writes[i];
        if (write->start > offset) {
            limit = min_size(limit, write->start - offset);
        } else if (offset - write->start < write->what.size) {
            contents found = write->what;
            found.origin += offset - write->start;
            found.size = min_size(limit, found.size - (offset - write->start));
            return found;
        }
    }
    return (contents){.size = limit};
}

static contents load(const simulation *self, const rank_state *rank, location from, size_t skip,
                     size_t limit)
{
    const view *in = &rank->areas[from.in];
    check(from.offset + skip + limit <= in->size);
    contents found = look_up(in->in, in->base + from.offset + skip, limit);
    check(found.ranks != 0);
    return found;
}

static void store(const simulation *self, rank_state *rank, location to, size_t skip, contents what,
                  uint64_t heard)
{
    const view *in = &rank->areas[to.in];
    check(to.in == AREA_SCRATCH || (to.in == AREA_RESULT && heard == all_ranks(self->size)));
    check(to.offset + skip + what.size <= in->size);
    record(in->in, in->base + to.offset + skip, what);
}

static void move(const simulation *self, rank_state *receiver, location to,
                 const rank_state *sender, location from, size_t size)
{
    for (size_t done = 0; done < size;) {
        contents piece = load(self, sender, from, done, size - done);
        store(self, receiver, to, done, piece, receiver->heard | sender->heard);
        done += piece.size;
    }
}

static void reduce(const simulation *self, rank_state *rank, const action *step)
{
    contents sum = {.size = step->size, .in_rank_order = true, .completed = step->completes};
    for (int term = 0; term < step->terms; term++) {
        size_t before = (size_t)((step->own - term + step->terms) % step->terms);
        contents each = before ? load(self, rank, step->from, (before - 1) * step->stride, sum.size)
                               : load(self, rank, step->own_term, 0, sum.size);
        check(each.size == sum.size && (term == 0 || each.origin == sum.origin));
        check(!(each.ranks & sum.ranks) && !each.completed);
        check((each.roundings > 0) == (before && step->partial));
        sum.in_rank_order &= each.in_rank_order && (each.ranks & -each.ranks) > sum.ranks;
        sum.ranks |= each.ranks;
        sum.origin = each.origin;
        sum.roundings += each.roundings;
    }
    sum.roundings++;
    store(self, rank, step->to, 0, sum, rank->heard);
}

static bool overlap(const rank_state *rank, location a, size_t a_size, location b, size_t b_size)
{
    const view *x = &rank->areas[a.in];
    const view *y = &rank->areas[b.in];
    return x->in == y->in && x->base + a.offset < y->base + b.offset + b_size &&
           y->base + b.offset < x->base + a.offset + a_size && b_size > 0;
}

/* The actions of a round run at the same time. */
static void check_no_race(const simulation *self, const rank_state *rank)
{
    const action *first = rank->rounds.actions + rank->first;
    const action *end = rank->rounds.actions + rank->end;
    for (const action *writer = first; writer < end; writer++) {
        if (writer->kind == STEP_SEND || writer->size == 0)
            continue;
        check(writer->kind != STEP_REDUCE || end - first == 1);
        for (const action *other = first; other < end && writer->kind != STEP_REDUCE; other++) {
            check(!overlap(rank, writer->to, writer->size, other->from, other->size));
            check(other <= writer ||
                  !overlap(rank, writer->to, writer->size, other->to, other->size));
        }
    }
}

/* Runs the next round's local steps, and leaves its messages pending. */
static void begin_round(const simulation *self, rank_state *rank)
{
    const action *actions = rank->rounds.actions;
    rank->heard = rank->hearing;
    rank->first = rank->end;
    while (rank->end < rank->rounds.count && actions[rank->end].round == actions[rank->first].round)
        rank->end++;
    check(actions[rank->first].round < rank->rounds.rounds);
    check(rank->first == 0 || actions[rank->first - 1].round < actions[rank->first].round);
    check_no_race(self, rank);
    for (const action *step = actions + rank->first; step < actions + rank->end; step++) {
        check(!rank->rounds.scratch_on_host || step->kind == STEP_COPY || step->size == 0 ||
              (step->kind == STEP_SEND ? step->from : step->to).in == AREA_SCRATCH);
        if (step->kind == STEP_COPY)
            move(self, rank, step->to, rank, step->from, step->size);
        else if (step->kind == STEP_REDUCE)
            reduce(self, rank, step);
        else
            rank->pending++;
    }
    rank->message_rounds += rank->pending > 0;
}

static const action *take_receive(rank_state *rank, int sender, int tag)
{
    for (size_t i = rank->first; i < rank->end; i++) {
        const action *step = &rank->rounds.actions[i];
        if (step->peer == sender && step->kind == STEP_RECEIVE && step->tag == tag &&
            !rank->ended[i]) {
            rank->ended[i] = true;
            rank->pending--;
            return step;
        }
    }
    return NULL;
}

static bool advance(simulation *self, int number)
{
    rank_state *rank = &self->ranks[number];
    bool advanced = false;
    for (; rank->pending == 0 && rank->end < rank->rounds.count; advanced = true)
        begin_round(self, rank);
    for (size_t i = rank->first; i < rank->end; i++) {
        const action *send = &rank->rounds.actions[i];
        if (send->kind != STEP_SEND || rank->ended[i])
            continue;
        check(send->peer >= 0 && send->peer < self->size && send->peer != number);
        rank_state *peer = &self->ranks[send->peer];
        const action *receive = take_receive(peer, number, send->tag);
        if (!receive)
            continue;
        check(receive->size == send->size && receive->claim == send->claim);
        move(self, peer, receive->to, rank, send->from, send->size);
        peer->hearing |= rank->heard;
        rank->ended[i] = advanced = true;
        rank->pending--;
    }
    return advanced;
}

static size_t area_size(const schedule_spec *spec, extent used, const ferry_part *parts)
{
    size_t size = used == EXTENT_ONE ? spec->count * spec->element_size : 0;
    for (int r = 0; r < spec->size && used == EXTENT_PARTS; r++)
        size = max_size(size, parts[r].offset + parts[r].count * spec->element_size);
    return used == EXTENT_EACH_RANK ? spec->count * spec->element_size * (size_t)spec->size : size;
}

static void open_rank(rank_state *rank, const schedule_spec *spec)
{
    const collective_traits *traits = &collective_table[spec->call];
    bool is_root = spec->rank == spec->root;
    require(schedule_build(spec, &rank->rounds) == FERRY_OK);
    rank->ended = calloc(rank->rounds.count + 1, sizeof *rank->ended);
    rank->hearing = UINT64_C(1) << spec->rank;
    for (area each = 0; each < AREA_COUNT; each++)
        rank->areas[each].in = &rank->memories[each];
    view *input = &rank->areas[AREA_INPUT];
    view *result = &rank->areas[AREA_RESULT];
    rank->areas[AREA_SCRATCH].size = rank->rounds.scratch_size;
    if (is_root || !traits->input_on_root_only)
        input->size = area_size(spec, traits->input, spec->input_parts);
    if (is_root || !traits->result_on_root_only)
        result->size = area_size(spec, traits->result, spec->result_parts);
    if (spec->in_place) {
        size_t own_part = spec->result_parts
                              ? spec->result_parts[spec->rank].offset
                              : (size_t)spec->rank * spec->count * spec->element_size;
        input->in = result->in;
        if (traits->input != traits->result)
            (traits->input == EXTENT_ONE ? input : result)->base = own_part;
    }
    const view *given = spec->call == COLLECTIVE_BROADCAST && is_root ? result : input;
    record(given->in, given->base,
           (contents){.size = given->size, .ranks = rank->hearing, .in_rank_order = true});
}

/* Ranks whose schedules differ must still meet, to see that they do. */
static void check_first_round(const simulation *self, int number)
{
    const schedule *rounds = &self->ranks[number].rounds;
    const action *step = rounds->actions;
    const action *end = step + rounds->count;
    while (step < end && step->kind != STEP_SEND && step->kind != STEP_RECEIVE)
        step++;
    bool sends = false;
    bool receives = false;
    for (const action *first = step; step < end && step->round == first->round; step++) {
        sends |= step->kind == STEP_SEND && step->tag == TAG_AGREE &&
                 step->peer == (number + 1) % self->size;
        receives |= step->kind == STEP_RECEIVE && step->tag == TAG_AGREE &&
                    (step->peer + 1) % self->size == number;
    }
    check(self->size == 1 || (sends && receives));
}

simulation *simulate(const schedule_spec *specs, const char *name)
{
    simulation *self = calloc(1, sizeof *self);
    require(self);
    self->name = name;
    self->size = specs->size;
    for (int r = 0; r < self->size; r++) {
        open_rank(&self->ranks[r], &specs[r]);
        check_first_round(self, r);
    }
    for (bool advanced = true; advanced;) {
        advanced = false;
        for (int r = 0; r < self->size; r++)
            advanced |= advance(self, r);
    }
    for (const rank_state *rank = self->ranks; rank < self->ranks + self->size; rank++) {
        check(rank->pending == 0 && rank->end == rank->rounds.count);
        check(rank->hearing == all_ranks(self->size));
    }
    return self;
}

void simulation_free(simulation *self)
{
    for (rank_state *rank = self->ranks; rank < self->ranks + self->size; rank++) {
        for (area each = 0; each < AREA_COUNT; each++)
            free(rank->memories[each].writes);
        free(rank->rounds.actions);
        free(rank->ended);
    }
    free(self);
}

contents simulated_result(const simulation *self, int rank, size_t offset)
{
    const view *result = &self->ranks[rank].areas[AREA_RESULT];
    return look_up(result->in, result->base + offset, result->size - offset);
}

size_t simulated_message_rounds(const simulation *self, int rank)
{
    return self->ranks[rank].message_rounds;
}
