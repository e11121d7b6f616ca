#include "backend/interleaved_ranks.h"

#include "kernel/cpu_sum.h"
#include "kernel/element.h"
#include "support/random.h"
#include "support/test.h"

#define ARENA_BYTES (256 * MIB) /* most of it is never touched */
#define FIRST_TURN (0U - 2 * WINDOW_SLOTS)
enum { GUARD = 64, MAX_STEPS = 20000000, MAX_BURST_BITS = 11 };

_Static_assert(MAX_INTERLEAVED_RANKS *GROUPS_A_RANK <= GROUP_SLOTS, "each group needs a slot");

place ranks_take(interleaved_ranks *all, size_t size)
{
    place taken = {.offset = all->used};
    all->used += round_up(size + GUARD, GUARD);
    require(all->used <= ARENA_BYTES);
    return taken;
}

static void *take_bytes(interleaved_ranks *all, size_t size)
{
    return all->arena + ranks_take(all, size).offset;
}

static void start_state(interleaved_ranks *all, u32 rank)
{
    window_state *state = all->each[rank].state = take_bytes(all, sizeof *state);
    state->rank = rank;
    state->ranks = all->ranks;
    state->board = (uintptr_t)all->board;
    state->scratch = (uintptr_t)take_bytes(all, WINDOW_SCRATCH_BYTES(all->ranks));
    for (u32 group = 0; group < GROUPS_A_RANK; group++) {
        state->turns[group] = FIRST_TURN;
        state->cleaned[group][0] = state->cleaned[group][1] = FIRST_TURN - (1U << 30);
    }
    for (u32 peer = 0; peer < all->ranks; peer++)
        state->outboxes[peer] = (uintptr_t)all->each[peer].outbox;
}

void ranks_open(interleaved_ranks *all, u32 ranks, uint64_t seed)
{
    *all = (interleaved_ranks){.ranks = ranks, .seed = seed, .arena = calloc(1, ARENA_BYTES)};
    require(all->arena);
    all->board = take_bytes(all, sizeof *all->board);
    for (u32 rank = 0; rank < ranks; rank++)
        all->each[rank].outbox = take_bytes(all, WINDOW_OUTBOX_BYTES(ranks));
    for (u32 rank = 0; rank < ranks; rank++)
        start_state(all, rank);
}

void ranks_close(interleaved_ranks *all)
{
    free(all->arena);
}

void ranks_add(interleaved_ranks *all, u32 rank, const queued_kernel *next)
{
    interleaved_rank *own = &all->each[rank];
    require(own->count < MAX_QUEUED_KERNELS);
    queued_kernel *added = &own->queue[own->count++];
    *added = *next;
    added->kernel.aux.offset = (size_t)((u8 *)own->state - all->arena);
    added->kernel.args.word[WINDOW_TICKET] = next->result ? own->count : 0;
}

static u8 *group_area(const interleaved_ranks *all, u32 rank, u32 group)
{
    return all->each[rank].outbox + group * WINDOW_GROUP_BYTES(all->ranks);
}

/* The host opens the gates of a rank that it has aborted. */
static bool gate_is_open(const interleaved_ranks *all, u32 rank, u32 peer)
{
    const window_rank *board = &all->board->ranks[rank];
    if (board->aborted || !board->gates[GATE_POSTED][peer])
        return board->aborted;
    for (u32 group = 0; group < GROUPS_A_RANK; group++) {
        u32 turn = all->each[rank].state->turns[group] + 1;
        const window_flags *flags = (const window_flags *)group_area(all, peer, group);
        if ((u32)flags->posted[turn % WINDOW_SLOTS].value != turn)
            fail_test("rank %u would spin behind the open gate of rank %u", rank, peer);
    }
    return true;
}

static bool may_start(const interleaved_ranks *all, u32 rank)
{
    const interleaved_rank *own = &all->each[rank];
    bool may = own->current < own->count;
    for (u32 peer = 0; may && peer < all->ranks; peer++) {
        const queued_kernel *next = &own->queue[own->current];
        may = (!next->after_all_ranks || all->each[peer].current >= own->current) &&
              (!next->behind_gates || peer == rank || gate_is_open(all, rank, peer));
    }
    return may;
}

static void start_kernel(interleaved_ranks *all, u32 rank)
{
    interleaved_rank *own = &all->each[rank];
    const launch *next = &own->queue[own->current].kernel;
    arena_launch of = {next->kernel, next->groups, all->arena, launch_arguments(next)};
    for (u32 index = 0; index < next->groups; index++) {
        u32 dice = (u32)random_below(&all->seed, UINT32_MAX);
        work_group_start(rank * GROUPS_A_RANK + index, &of, index,
                         (wavefront_order){dice & 4 ? 64 : 32, dice & 2, dice & 1}, dice);
    }
    own->running = (1U << next->groups) - 1;
}

/* The part of a rank's CPU in a cpu-sum. */
static void serve_cpu_sums(interleaved_ranks *all, u32 rank, u32 group)
{
    window_flags *flags = (window_flags *)group_area(all, rank, group);
    for (u32 slot = 0; slot < WINDOW_SLOTS; slot++) {
        u32 *request = &all->board->ranks[rank].cpu_sums[group][slot];
        const u8 *terms[MAX_INTERLEAVED_RANKS] = {0};
        u64 at = WINDOW_PIECE_AT(all->ranks, slot, rank);
        if (!*request)
            continue;
        for (u32 r = 0; r < all->ranks; r++)
            terms[r] = group_area(all, r, group) + at;
        cpu_sum(group_area(all, rank, group) + at + CPU_SUM_PIECE, terms, all->ranks,
                divide_up(*request & CPU_SUM_SIZE, CPU_SUM_BLOCK), ELEMENT_BF16, 1);
        *request = 0;
        flags->reduced[slot].value = flags->posted[slot].value;
    }
}

static void check_result(interleaved_ranks *all, u32 rank, queued_kernel *last)
{
    static const u8 zeros[GUARD];
    if (!all->each[rank].state->failed) {
        if (memcmp(last->result, last->due, last->size) != 0)
            fail_test("%s is wrong on rank %u of %u", last->name, rank, all->ranks);
        all->checked++;
    }
    assert_memory_equal(last->result + last->size, zeros, GUARD);
    last->result = NULL;
}

static void step_group(interleaved_ranks *all, u32 rank, u32 group)
{
    interleaved_rank *own = &all->each[rank];
    queued_kernel *current = &own->queue[own->current];
    group_state state = work_group_step(rank * GROUPS_A_RANK + group);
    if (state == GROUP_DIVERGED)
        fail_test("work-items of %s diverge at a barrier",
                  kernel_table[current->kernel.kernel].name);
    if (state == GROUP_ENDED)
        own->running &= ~(1U << group);
    /* A host-gated call has no ticket: the host waits for its kernel. */
    bool shows =
        current->after_all_ranks ? !own->running : all->board->ranks[rank].done == own->current + 1;
    if (current->result && shows)
        check_result(all, rank, current);
    own->current += !own->running;
    require(own->running || !current->result);
    if (++all->steps == all->abort_at) {
        for (u32 r = 0; r < all->ranks; r++)
            all->board->ranks[r].aborted = 1;
    }
}

static bool all_ended(const interleaved_ranks *all)
{
    bool ended = true;
    for (u32 rank = 0; rank < all->ranks; rank++)
        ended = ended && all->each[rank].current == all->each[rank].count;
    return ended;
}

/* Bursts of very different lengths let one group get far ahead of another that is in mid-turn. */
void ranks_run(interleaved_ranks *all)
{
    for (size_t bursts = 0; !all_ended(all); bursts++) {
        u32 rank = (u32)random_below(&all->seed, all->ranks);
        u32 group = (u32)random_below(&all->seed, GROUPS_A_RANK);
        interleaved_rank *own = &all->each[rank];
        if (!own->running && may_start(all, rank))
            start_kernel(all, rank);
        serve_cpu_sums(all, rank, group);
        size_t burst = (size_t)1 << random_below(&all->seed, MAX_BURST_BITS);
        for (; burst > 0 && own->running >> group & 1; burst--)
            step_group(all, rank, group);
        if (all->steps > MAX_STEPS || bursts > MAX_STEPS)
            fail_test("the ranks' kernels do not end");
    }
}
