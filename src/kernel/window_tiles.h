/* The tiled protocol: each tile is a turn, with one flag. */
#ifndef FERRY_KERNEL_WINDOW_TILES_H
#define FERRY_KERNEL_WINDOW_TILES_H

#include "kernel/window_collective.h"

HELPER u8 *slot_piece(const collective_call *c, u32 rank, u32 turn, u32 index)
{
    return group_area(c, rank) + WINDOW_PIECE_AT(c->w.ranks, turn, index);
}

/* What this rank collects from `peer`: its input for this rank, or the part that it has reduced. */
HELPER const u8 *collected_piece(const collective_call *c, u32 peer, u32 turn, u32 reduced)
{
    return slot_piece(c, peer, turn, reduced ? peer : piece_from(c, peer)) +
           (c->w.mode & MODE_CPU_SUM ? CPU_SUM_PIECE : 0);
}

/* A part that the CPU has reduced is collected like a peer's. */
HELPER u32 collects_from(const collective_call *c, u32 rank)
{
    return rank != c->w.rank || c->w.mode & MODE_CPU_SUM;
}

HELPER window_flag *slot_flag(const collective_call *c, u32 rank, u32 turn, u32 reduced)
{
    window_flags *flags = flags_of(c, rank);
    return (reduced ? flags->reduced : flags->posted) + turn % WINDOW_SLOTS;
}

/* Piece `ranks` holds coded bytes. */
HELPER u8 *scratch_piece(const collective_call *c, u32 index)
{
    return POINTER(&c->w, c->w.state->scratch) +
           (u64)(c->w.group * (c->w.ranks + 1) + index) * WINDOW_PIECE;
}

#define CODEC_REST 15U

/* Gives the coded size, or 0 if the piece does not shrink. */
OUT_OF_LINE u32 encode_piece(workspace *codec, u8 *coded, const u8 *from, u32 type)
{
    BARRIER();
    u32 size = ROUND_16(measure_tile(codec, from, CODEC_STRANDS, type));
    if (size >= WINDOW_PIECE)
        return 0;
    encode_tile(codec, coded, from, type);
    BARRIER();
    return size;
}

OUT_OF_LINE void decode_piece(workspace *codec, u8 *to, const u8 *coded, u32 size, u32 type)
{
    BARRIER();
    decode_tile(codec, to, coded, size, 1, type);
    BARRIER();
}

HELPER void post_piece(const collective_call *c, u32 turn, u32 reduced, u32 index, const u8 *from,
                       u32 size)
{
    u8 *coded = c->codec ? scratch_piece(c, c->w.ranks) : 0;
    u32 coded_size = 0;
    if (c->codec && *c->codec_rest > 0) {
        --*c->codec_rest;
    } else if (c->codec && size == WINDOW_PIECE) {
        coded_size = encode_piece(c->codec, coded, from, c->rule.type);
        *c->codec_rest = coded_size ? 0 : CODEC_REST;
    }
    write_piece(slot_piece(c, c->w.rank, turn, index), coded_size ? coded : from,
                coded_size ? coded_size : size);
    if (c->codec && ITEM == 0)
        slot_flag(c, c->w.rank, turn, reduced)->coded_sizes[index] = (u16)(coded_size / 16);
}

HELPER void fetch_piece(const collective_call *c, u32 turn, u32 reduced, u32 peer, u8 *to, u32 size)
{
    const u8 *from = collected_piece(c, peer, turn, reduced);
    u32 index = reduced ? peer : piece_from(c, peer);
    if (c->codec && size == WINDOW_PIECE) {
        /* Read once for the group, since its work-items must all take the same branch. */
        BARRIER();
        if (ITEM == 0)
            c->codec->entry =
                16U * *(volatile const u16 *)&slot_flag(c, peer, turn, reduced)->coded_sizes[index];
        BARRIER();
        u32 coded_size = c->codec->entry < size ? c->codec->entry : size;
        if (coded_size) {
            read_piece(scratch_piece(c, c->w.ranks), from, coded_size);
            decode_piece(c->codec, to, scratch_piece(c, c->w.ranks), coded_size, c->rule.type);
            return;
        }
    }
    read_piece(to, from, size);
}

HELPER u32 await_peers(const collective_call *c, u32 turn, u32 reduced)
{
    u32 arrived = 1;
    u32 polls = 0;
    RECONVERGE();
    for (u32 r = ITEM; r < c->w.ranks && arrived; r += ITEMS)
        arrived = !collects_from(c, r) ||
                  await_flag(&c->w, &slot_flag(c, r, turn, reduced)->value, r, turn, &polls);
    return all_arrived(&c->w, arrived, polls, c->gave_up);
}

HELPER void post_tile(const collective_call *c, u32 turn, u64 base)
{
    for (u32 index = 0; index < c->w.ranks; index++) {
        if (posts_piece(c, index))
            post_piece(c, turn, 0, index, input_for(c, index, base), piece_size(c, index, base));
    }
    raise_flag(&c->w, &slot_flag(c, c->w.rank, turn, 0)->value, turn);
}

/* With the codec, the terms are in scratch. */
HELPER const u8 *term_of(const collective_call *c, u32 rank, u32 turn)
{
    return c->codec ? scratch_piece(c, rank) : slot_piece(c, rank, turn, piece_from(c, rank));
}

/* Of every rank's 16 bytes at `at`. Those of this rank, and of rank `early`, are loaded already. */
HELPER vector reduce_vector(const collective_call *c, u32 turn, u32 at, vector own, u32 early,
                            vector loaded, u32 sum_of)
{
    partial sum = {{0}};
    for (u32 first = 0; first < c->w.ranks; first += BATCH) {
        vector terms[BATCH];
        UNROLL
        for (u32 i = 0, r = first; i < BATCH; i++, r++)
            terms[i] = r >= c->w.ranks || r == c->w.rank || r == early
                           ? own
                           : load_volatile(term_of(c, r, turn) + at);
        UNROLL
        for (u32 i = 0, r = first; i < BATCH; i++, r++) {
            if (r < c->w.ranks)
                accumulate(&sum, r == early && r != c->w.rank ? loaded : terms[i], r == 0, 16,
                           c->rule, sum_of);
        }
    }
    return result_of(&sum, 16, c->rule, sum_of);
}

/*
 * To `to`, to `posted`, or both; either may be NULL. One peer's term is loaded a vector ahead, or
 * two ranks would have a single load in flight.
 */
HELPER void reduce_piece(const collective_call *c, u32 turn, u64 base, u8 *to, u8 *posted,
                         u32 sum_of)
{
    u32 size = piece_size(c, c->w.rank, base);
    u32 early = c->w.rank + 1 < c->w.ranks ? c->w.rank + 1 : 0;
    const u8 *early_term = term_of(c, early, turn);
    vector ahead = {{0}};
    if (16 * ITEM < size)
        ahead = load_volatile(early_term + 16 * ITEM);
    for (u32 at = 16 * ITEM; at < size; at += 16 * ITEMS) {
        vector loaded = ahead;
        if (at + 16 * ITEMS < size)
            ahead = load_volatile(early_term + at + 16 * ITEMS);
        vector own = load_user(input_for(c, c->w.rank, base) + at, size - at, 16);
        vector result = reduce_vector(c, turn, at, own, early, loaded, sum_of);
        if (posted)
            store_aligned(posted + at, result);
        if (to)
            store_user(to + at, result, size - at, 16);
    }
}

HELPER void reduce_tile(const collective_call *c, u32 turn, u64 base)
{
    u32 rank = c->w.rank;
    u32 size = piece_size(c, rank, base);
    u32 two_shot = c->w.mode & MODE_TWO_SHOT;
    u8 *to = c->w.mode & MODE_COLLECTS ? result_from(c, rank, base)
             : c->codec                ? scratch_piece(c, rank)
                                       : 0;
    for (u32 r = 0; r < c->w.ranks && c->codec; r++) {
        if (r != rank) /* with its padding, since the sum loads whole vectors */
            fetch_piece(c, turn, 0, r, scratch_piece(c, r), ROUND_16(size));
    }
    WITH_SUM_OF(c->rule, reduce_piece, c, turn, base, to,
                two_shot && !c->codec ? slot_piece(c, rank, turn, rank) : 0);
    if (two_shot && c->codec)
        post_piece(c, turn, 1, rank, to, size);
    if (two_shot)
        raise_flag(&c->w, &slot_flag(c, rank, turn, 1)->value, turn);
}

/* Every rank's piece is in host memory by now, since its flag, which follows it, has been seen. */
HELPER void request_cpu_sum(const collective_call *c, u32 turn, u64 base)
{
    if (ITEM == 0)
        FLAG32_STORE(&c->w.board->ranks[c->w.rank].cpu_sums[c->w.group][turn % WINDOW_SLOTS],
                     CPU_SUM_WANTED | piece_size(c, c->w.rank, base) |
                         (c->rule.type == ELEMENT_FP32 ? CPU_SUM_FP32 : 0) |
                         (c->rule.divisor > 1 ? CPU_SUM_AVERAGE : 0));
}

/* The 16 bytes at `at` of BATCH ranks from `first` on, with their loads in flight together. */
HELPER void copy_vectors(const collective_call *c, u32 turn, u64 base, u32 reduced, u32 at,
                         u32 first)
{
    vector v[BATCH];
    u32 sizes[BATCH];
    UNROLL
    for (u32 i = 0, r = first; i < BATCH; i++, r++) {
        sizes[i] = r < c->w.ranks && collects_from(c, r) ? piece_size(c, r, base) : 0;
        if (at < sizes[i])
            v[i] = load_volatile(collected_piece(c, r, turn, reduced) + at);
    }
    UNROLL
    for (u32 i = 0, r = first; i < BATCH; i++, r++) {
        if (at < sizes[i])
            store_user(result_from(c, r, base) + at, v[i], sizes[i] - at, 16);
    }
}

/* With `reduced`, of the parts that the ranks have reduced, and otherwise of their inputs. */
HELPER void copy_tile(const collective_call *c, u32 turn, u64 base, u32 reduced)
{
    u32 from_root = c->w.mode & MODE_FROM_ROOT;
    if (!reduced && c->w.mode & MODE_POSTS)
        copy_user(result_from(c, c->w.rank, base), input_for(c, c->w.rank, base),
                  piece_size(c, 0, base));
    if (c->codec || from_root || c->piece > 16 * KERNEL_GROUP_SIZE) {
        for (u32 r = 0; r < c->w.ranks; r++) {
            if (collects_from(c, r) && (!from_root || r == c->root))
                fetch_piece(c, turn, reduced, r, result_from(c, r, base), piece_size(c, r, base));
        }
        return;
    }
    for (u32 at = 16 * ITEM; at < c->piece; at += 16 * ITEMS) {
        for (u32 first = 0; first < c->w.ranks; first += BATCH)
            copy_vectors(c, turn, base, reduced, at, first);
    }
}

/*
 * The one-shot all-reduce of one tile, with one vector for a work-item. It is what run_tiles() does
 * for such a call, less the decisions, which at these sizes cost a tenth of the time.
 */
HELPER void run_short_all_reduce(const collective_call *c, u32 pause)
{
    u32 turn = c->turn + 1;
    u64 base = (u64)c->w.group * c->piece;
    u32 size = c->part - base < c->piece ? (u32)(c->part - base) : c->piece;
    u32 cleaned[2] = {c->w.state->cleaned[c->w.group][0], c->w.state->cleaned[c->w.group][1]};
    u8 *slot = slot_piece(c, c->w.rank, turn, c->w.rank);
    u64 *flag = &slot_flag(c, c->w.rank, turn, 0)->value;
    vector own = {{0}};
    if (ITEM == 0)
        *c->gave_up = 0;
    for (u32 at = 16 * ITEM; at < size && RESUME_POINT(&c->w) == 0; at += 16 * ITEMS) {
        own = load_user(c->src + base + at, size - at, 16);
        if (!c->w.failed)
            store_aligned(slot + at, own);
    }
    BARRIER();
    if (c->w.failed)
        *c->gave_up = 1;
    else if (ITEM == 0 && RESUME_POINT(&c->w) == 0)
        raise_flag_alone(&c->w, flag, turn);
    CHECKPOINT(&c->w, 1);
    pause_for(pause);
    if (!await_peers(c, turn, 0))
        return;
    for (u32 at = 16 * ITEM; at < size; at += 16 * ITEMS) {
        if (ITEMS == 1)
            own = load_user(c->src + base + at, size - at, 16);
        store_user(c->dst + base + at,
                   WITH_SUM_OF(c->rule, reduce_vector, c, turn, at, own, c->w.rank, own), size - at,
                   16);
    }
    for (u32 parity = 0; parity < 2; parity++)
        clean_if_due(c, parity, turn, parity ? cleaned[1] : cleaned[0]);
    if (ITEM == 0)
        c->w.state->turns[c->w.group] = turn;
}

#define PHASE_POST 0U
#define PHASE_COLLECT 1U
#define PHASE_GATHER 2U
#define PHASES 3U

/* A rank that collects nothing waits for the others all the same: that is what frees its slots. */
HELPER u32 run_phase(const collective_call *c, u32 phase, u32 turn, u64 base)
{
    u32 mode = c->w.mode;
    if (phase == PHASE_POST) {
        if (!(mode & MODE_GATED_COLLECT))
            post_tile(c, turn, base);
        return 1;
    }
    if (mode & MODE_GATED_POST || (phase == PHASE_GATHER && !(mode & MODE_TWO_SHOT)))
        return 1;
    if (!await_peers(c, turn, phase == PHASE_GATHER))
        return 0;
    if (phase == PHASE_COLLECT && mode & MODE_CPU_SUM)
        request_cpu_sum(c, turn, base);
    else if (phase == PHASE_COLLECT && mode & MODE_REDUCES &&
             mode & (MODE_COLLECTS | MODE_TWO_SHOT))
        reduce_tile(c, turn, base);
    else if (mode & MODE_COLLECTS)
        copy_tile(c, turn, base, phase == PHASE_GATHER);
    return 1;
}

/* Groups take the tiles in turn. One that lags collects a turn later than it posts. */
HELPER void run_tiles(const collective_call *c, u64 round, u64 all)
{
    const worker *w = &c->w;
    u32 gated = w->mode & (MODE_GATED_POST | MODE_GATED_COLLECT);
    u64 first = (gated ? round * WINDOW_GROUPS(w->ranks) : 0) + w->group;
    u32 tiles = gated ? 1 : ((u32)all - w->group + w->groups - 1) / w->groups;
    u32 lag = tiles > 1 && (w->mode & MODE_ALL_LAG || (w->mode & MODE_ODD_LAG && w->group % 2));
    u32 cleaned[2] = {w->state->cleaned[w->group][0], w->state->cleaned[w->group][1]};
    for (u32 step = RESUME_POINT(w); step < (tiles + 2 * lag) * PHASES; step++) {
        u32 tile = step / PHASES - step % PHASES * lag; /* wraps before the phase's first */
        CHECKPOINT(w, step);
        if (tile < tiles && !run_phase(c, step % PHASES, c->turn + 1 + tile,
                                       (first + (u64)tile * w->groups) * c->piece))
            return;
    }
    if (w->mode & MODE_GATED_POST)
        return;
    for (u32 parity = 0; parity < 2; parity++)
        clean_if_due(c, parity, c->turn + tiles, parity ? cleaned[1] : cleaned[0]);
    if (ITEM == 0)
        w->state->turns[w->group] = c->turn + tiles;
}

#endif
