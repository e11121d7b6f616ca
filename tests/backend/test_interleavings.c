/*
 * The window kernels of several ranks at once, with full groups, in seeded interleavings. The
 * stand-in driver runs a group as one work-item, so only this test sees a barrier that is missing
 * between a flag and its data, or a line that is read while it is written. FERRY_TEST_SEED chooses
 * other interleavings.
 */
#include "backend/interleaved_ranks.h"
#include "kernel/element.h"
#include "support/random.h"
#include "support/test.h"

enum { CALLS_A_RUN = 3, RUNS = 4, SHORT_PIECE = 4096 };

#define ALL_REDUCE (MODE_POSTS | MODE_COLLECTS | MODE_REDUCES)
#define TWO_SHOT (ALL_REDUCE | MODE_TWO_SHOT | MODE_INPUT_PARTS | MODE_RESULT_PARTS)
#define ALL_GATHER (MODE_POSTS | MODE_COLLECTS | MODE_RESULT_PARTS)

typedef struct call_kind {
    const char *name;
    kernel_id kernel;
    u64 mode, size, piece;
    u64 noisy; /* a bit for each rank whose input does not shrink */
} call_kind;

/* Messages, and the tiled calls in short pieces, reuse their slots. Every last tile is short. */
static const call_kind kinds[] = {
    {"gated", KERNEL_WINDOW_TILES, ALL_REDUCE | MODE_GATED_COLLECT, 8002, SHORT_PIECE, 0},
    {"low-latency", KERNEL_WINDOW_LL, ALL_REDUCE, 3002, WINDOW_LL_PIECE, 0},
    {"short", KERNEL_WINDOW_SHORT_ALL_REDUCE, ALL_REDUCE, 8002, SHORT_PIECE, 0},
    {"one-shot", KERNEL_WINDOW_TILES, ALL_REDUCE, 42002, SHORT_PIECE, 0},
    {"two-shot", KERNEL_WINDOW_TILES, TWO_SHOT, 110002, SHORT_PIECE, 0},
    {"cpu-sum", KERNEL_WINDOW_TILES, TWO_SHOT | MODE_CPU_SUM | MODE_ALL_LAG, 110002, SHORT_PIECE,
     0},
    {"host-gated", KERNEL_WINDOW_TILES, ALL_REDUCE | MODE_HOST_GATED, 8002, SHORT_PIECE, 0},
    {"all-gather", KERNEL_WINDOW_TILES, ALL_GATHER, 42002, SHORT_PIECE, 7},
    {"coded two-shot", KERNEL_WINDOW_CODED_TILES, TWO_SHOT, 270002, WINDOW_PIECE, 0},
    {"partly coded", KERNEL_WINDOW_CODED_TILES, ALL_GATHER, 100002, WINDOW_PIECE, 1},
    {"sampled", KERNEL_WINDOW_CODED_TILES, ALL_GATHER | MODE_SAMPLED, 100002, WINDOW_PIECE, 0},
    {"sampled noise", KERNEL_WINDOW_CODED_TILES, ALL_GATHER | MODE_SAMPLED, 70002, WINDOW_PIECE, 7},
    {"ring of messages", KERNEL_WINDOW_MESSAGES, 0, 1400002, 0, 7},
};

static u32 parts_of(const call_kind *kind, u32 ranks)
{
    return kind->mode == 0 || kind->mode & MODE_REDUCES ? 1 : ranks;
}

/* Small whole numbers, whose sums bf16 holds exactly. */
static u16 bf16_of(int value)
{
    float wide = (float)value;
    u32 bits;
    memcpy(&bits, &wide, sizeof bits);
    return (u16)(bits >> 16);
}

/* Fills every rank's input, and gives the results that are due, rank after rank. */
static u16 *fill_inputs(interleaved_ranks *all, const call_kind *kind, const place *inputs)
{
    const u32 ranks = all->ranks;
    size_t count = kind->size / sizeof(u16);
    size_t each = count * parts_of(kind, ranks);
    u16 *due = (u16 *)(all->arena + ranks_take(all, ranks * each * sizeof *due).offset);
    for (size_t i = 0; i < count; i++) {
        int sum = 0;
        for (u32 from = 0; from < ranks; from++) {
            int value = (int)random_below(&all->seed, 65536);
            u16 bits = kind->noisy >> from & 1 ? (u16)value : bf16_of(value % 16 + 1);
            sum += value % 16 + 1;
            ((u16 *)(all->arena + inputs[from].offset))[i] = bits;
            for (u32 to = 0; to < ranks && each > count; to++)
                due[to * each + from * count + i] = bits;
            if (kind->kernel == KERNEL_WINDOW_MESSAGES)
                due[(from + 1) % ranks * each + i] = bits;
        }
        for (u32 to = 0; to < ranks && kind->mode & MODE_REDUCES; to++)
            due[to * each + i] = bf16_of(sum);
    }
    return due;
}

static launch collective_kernel(const call_kind *kind, u32 ranks, place result, place input)
{
    u64 part = kind->mode & MODE_TWO_SHOT ? round_up(divide_up(kind->size, ranks), kind->piece)
                                          : kind->size;
    return (launch){
        kind->kernel, GROUPS_A_RANK, result, input,
        .args = {.size = kind->size,
                 .word = {[WINDOW_MODE] = kind->mode | MODE_ODD_LAG, /* groups of both kinds */
                          [WINDOW_PART] = part,
                          [WINDOW_PIECE_SIZE] = kind->piece,
                          [WINDOW_SIGNATURE] = 0x5EED + kind->size + (kind->mode << 8),
                          [WINDOW_TYPE] = ELEMENT_BF16,
                          [WINDOW_OPERATION] = REDUCE_SUM,
                          [WINDOW_DIVISOR] = 1,
                          [WINDOW_TILES] = divide_up(part, kind->piece)}}};
}

/* Sends to the next rank, and receives from the one before. */
static launch ring_kernel(const interleaved_ranks *all, u32 rank, place result, place input,
                          u64 size)
{
    u64 base = (uintptr_t)all->arena;
    return (launch){KERNEL_WINDOW_MESSAGES, GROUPS_A_RANK,
                    .args = {.size = 2,
                             .word = {[WINDOW_INLINE_LIST] = base + input.offset,
                                      size,
                                      (rank + 1) % all->ranks | MESSAGE_SENDS,
                                      base + result.offset,
                                      size,
                                      (rank + all->ranks - 1) % all->ranks}}};
}

/* Adds the kernels that come before a call's last, as the library does, and gives the last. */
static queued_kernel add_first_kernels(interleaved_ranks *all, u32 rank, launch kernel)
{
    u64 mode = kernel.args.word[WINDOW_MODE];
    if (mode & (MODE_HOST_GATED | MODE_GATED_COLLECT)) {
        kernel.args.word[WINDOW_MODE] = (mode & ~MODE_GATED_COLLECT) | MODE_GATED_POST;
        ranks_add(all, rank, &(queued_kernel){.kernel = kernel});
        kernel.args.word[WINDOW_MODE] = mode | MODE_GATED_COLLECT;
    }
    if (mode & MODE_SAMPLED) {
        launch sampling = kernel;
        sampling.kernel = KERNEL_WINDOW_SAMPLE;
        sampling.groups = 1;
        sampling.args.word[WINDOW_SIGNATURE]++;
        ranks_add(all, rank, &(queued_kernel){.kernel = sampling});
        ranks_add(all, rank, &(queued_kernel){.kernel = kernel});
        kernel.kernel = KERNEL_WINDOW_TILES;
        kernel.args.word[WINDOW_SIGNATURE] += 2;
    }
    return (queued_kernel){.kernel = kernel,
                           .after_all_ranks = mode & MODE_HOST_GATED,
                           .behind_gates = mode & MODE_GATED_COLLECT};
}

static void add_call(interleaved_ranks *all, const call_kind *kind)
{
    size_t size = kind->size * parts_of(kind, all->ranks);
    bool in_place = kind->mode & MODE_REDUCES && random_below(&all->seed, 2);
    place inputs[MAX_INTERLEAVED_RANKS] = {0};
    for (u32 rank = 0; rank < all->ranks; rank++)
        inputs[rank] = ranks_take(all, kind->size);
    const u8 *due = (const u8 *)fill_inputs(all, kind, inputs);
    for (u32 rank = 0; rank < all->ranks; rank++) {
        place result = in_place ? inputs[rank] : ranks_take(all, size);
        queued_kernel last = add_first_kernels(
            all, rank,
            kind->mode ? collective_kernel(kind, all->ranks, result, inputs[rank])
                       : ring_kernel(all, rank, result, inputs[rank], kind->size));
        last.name = kind->name;
        last.result = all->arena + result.offset;
        last.due = due + rank * size;
        last.size = size;
        ranks_add(all, rank, &last);
    }
}

/* Calls of this kind, with calls of any kind between them. */
static void open_run(interleaved_ranks *all, const call_kind *kind, u32 run)
{
    ranks_open(all, 2 + run % 2, first_seed() * 1000 + (u64)(kind - kinds) * RUNS + run);
    for (u32 i = 0; i < CALLS_A_RUN; i++)
        add_call(all, i % 2 ? &kinds[random_below(&all->seed, COUNT_OF(kinds))] : kind);
}

/* Gives the steps that the run took. */
static size_t run_whole(const call_kind *kind, u32 run)
{
    interleaved_ranks all;
    open_run(&all, kind, run);
    ranks_run(&all);
    assert_int_equal(all.checked, CALLS_A_RUN * all.ranks);
    ranks_close(&all);
    return all.steps;
}

/* The same seed gives the same steps up to the abort. */
static void run_aborted(const call_kind *kind, u32 run, size_t step)
{
    interleaved_ranks all;
    open_run(&all, kind, run);
    all.abort_at = step;
    ranks_run(&all);
    ranks_close(&all);
}

TEST(a_rank_shows_a_ticket_only_once_its_result_is_right_or_it_has_failed)
{
    uint64_t moments = first_seed();
    for (const call_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        for (u32 run = 0; run < RUNS; run++)
            run_aborted(kind, run, 1 + random_below(&moments, run_whole(kind, run)));
    }
}

/* A rank often posts a round before its peers have collected the one before. */
TEST(a_gate_opens_once_for_each_gated_round)
{
    enum { GATED_RUNS = 24, ROUNDS = MAX_QUEUED_KERNELS / 2 };
    const call_kind *gated = &kinds[0];
    for (u32 run = 0; run < GATED_RUNS; run++) {
        interleaved_ranks all;
        ranks_open(&all, 2 + run % 2, first_seed() * 1000 + run);
        for (u32 i = 0; i < ROUNDS; i++)
            add_call(&all, gated);
        ranks_run(&all);
        assert_int_equal(all.checked, ROUNDS * all.ranks);
        ranks_close(&all);
    }
}

/* The sum loads whole vectors, so a term's last one must be written whole. */
TEST(a_short_term_in_scratch_is_padded_with_zeros)
{
    static const u8 zeros[16];
    static const u64 sizes[] = {1002, WINDOW_PIECE - 2};
    for (const u64 *size = sizes; size < sizes + COUNT_OF(sizes); size++) {
        interleaved_ranks all;
        ranks_open(&all, 2, first_seed());
        u8 *scratch = all.arena + (all.each[0].state->scratch - (uintptr_t)all.arena);
        memset(scratch, 0xA5, WINDOW_SCRATCH_BYTES(2));
        add_call(&all, &(call_kind){"short coded", KERNEL_WINDOW_CODED_TILES, ALL_REDUCE, *size,
                                    WINDOW_PIECE, 0});
        ranks_run(&all);
        assert_int_equal(all.checked, 2);
        assert_memory_equal(scratch + WINDOW_PIECE + *size, zeros, round_up(*size, 16) - *size);
        ranks_close(&all);
    }
}

TEST(ranks_in_different_calls_all_fail)
{
    for (u32 run = 0; run < RUNS * COUNT_OF(kinds); run++) {
        const call_kind *kind = &kinds[run / RUNS];
        if (kind->mode == 0)
            continue;
        interleaved_ranks all;
        ranks_open(&all, 2 + run % 2, first_seed() * 1000 + run);
        add_call(&all, kind);
        for (u32 i = 0; i < all.each[1].count; i++)
            all.each[1].queue[i].kernel.args.word[WINDOW_SIGNATURE] ^= 0x100;
        ranks_run(&all);
        assert_int_equal(all.checked, 0);
        ranks_close(&all);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_shows_a_ticket_only_once_its_result_is_right_or_it_has_failed),
        cmocka_unit_test(a_gate_opens_once_for_each_gated_round),
        cmocka_unit_test(a_short_term_in_scratch_is_padded_with_zeros),
        cmocka_unit_test(ranks_in_different_calls_all_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
