/* The two protocols of enqueued collectives: lines that carry their flags, and tiles with one each.
 */
#ifndef FERRY_KERNEL_WINDOW_COLLECTIVE_H
#define FERRY_KERNEL_WINDOW_COLLECTIVE_H

#include "kernel/codec_tile.h"
#include "kernel/window_data.h"
#include "kernel/window_wait.h"

typedef struct collective_call {
    worker w;
    u8 *dst;
    const u8 *src;
    u64 input_size, part;
    u32 piece, root;
    reduce_rule rule;
    u32 turn;         /* the latest before this kernel */
    u32 *gave_up;     /* shared */
    workspace *codec; /* shared; NULL without compression */
} collective_call;

HELPER collective_call call_of(worker w, u8 *dst, const u8 *src, const kernel_args *args)
{
    collective_call c = {w,
                         dst + args->dst_offset,
                         src + args->src_offset,
                         args->size,
                         args->word[WINDOW_PART],
                         (u32)args->word[WINDOW_PIECE_SIZE],
                         (u32)args->word[WINDOW_ROOT],
                         {(u32)args->word[WINDOW_TYPE], (u32)args->word[WINDOW_OPERATION],
                          (u32)args->word[WINDOW_DIVISOR], args->word[WINDOW_FACTOR]},
                         w.state->turns[w.group],
                         0,
                         0};
    return c;
}

HELPER u8 *group_area(const collective_call *c, u32 rank)
{
    return POINTER(&c->w, c->w.state->outboxes[rank]) + c->w.group * WINDOW_GROUP_BYTES(c->w.ranks);
}

HELPER window_flags *flags_of(const collective_call *c, u32 rank)
{
    return (window_flags *)group_area(c, rank);
}

/* The bytes of this rank's part from `base` on, a piece at most. Only two-shot parts are uneven. */
HELPER u32 piece_size(const collective_call *c, u32 rank, u64 base)
{
    u64 start = c->w.mode & MODE_TWO_SHOT ? rank * c->part : 0;
    u64 part =
        c->w.mode & MODE_TWO_SHOT ? (c->input_size > start ? c->input_size - start : 0) : c->part;
    part = part < c->part ? part : c->part;
    return part <= base ? 0 : part - base < c->piece ? (u32)(part - base) : c->piece;
}

/* What this rank has for `rank`, and where it puts what it gets from `rank`. */
HELPER const u8 *input_for(const collective_call *c, u32 rank, u64 base)
{
    return c->src + (c->w.mode & MODE_INPUT_PARTS ? rank * c->part : 0) + base;
}

HELPER u8 *result_from(const collective_call *c, u32 rank, u64 base)
{
    return c->dst + (c->w.mode & MODE_RESULT_PARTS ? rank * c->part : 0) + base;
}

/* An input of one part is posted once, in the poster's own place, for all the others to read. */
HELPER u32 posts_piece(const collective_call *c, u32 index)
{
    return c->w.mode & MODE_POSTS && c->w.ranks > 1 &&
           (c->w.mode & MODE_INPUT_PARTS ? index != c->w.rank : index == c->w.rank);
}

HELPER u32 piece_from(const collective_call *c, u32 rank)
{
    return c->w.mode & MODE_INPUT_PARTS ? c->w.rank : rank;
}

/* Each turn writes its slot's flags, used or not, so that none can grow 2^32 turns old. */
HELPER void age_flag(window_flag *slots, u32 turn)
{
    FLAG_STORE(&slots[turn % WINDOW_SLOTS].value, (u64)(turn - WINDOW_SLOTS));
}

/* ---- The low-latency protocol, for calls in which every rank collects from all. One turn. ---- */

HELPER u8 *ll_area(const collective_call *c, u32 rank, u32 turn, u32 index)
{
    return group_area(c, rank) + WINDOW_LL_AT +
           (u64)(turn % 2 * c->w.ranks + index) * WINDOW_LL_AREA;
}

/* The second flag also has the signature, so that a line of another call never passes. */
HELPER void ll_post(const collective_call *c, u32 turn, u64 base, u32 size)
{
    for (u32 index = 0; index < c->w.ranks; index++) {
        for (u32 at = 8 * ITEM; at < size && posts_piece(c, index); at += 8 * ITEMS) {
            vector data = load_user(input_for(c, index, base) + at, size - at, 8);
            vector line = {{data.words[0], turn, data.words[1], turn ^ c->w.signature}};
            store_shared(ll_area(c, c->w.rank, turn, index) + 2 * (u64)at, line);
        }
    }
    if (ITEM != ITEMS - 1)
        return;
    window_flags *own = flags_of(c, c->w.rank);
    FLAG_STORE(&own->ll[turn % 2].value, flag_value(&c->w, turn));
    age_flag(own->posted, turn);
    age_flag(own->reduced, turn);
}

/* A peer that has this turn under another signature, in either protocol, will never send the line.
 */
OUT_OF_LINE u32 has_other_call(const window_flags *theirs, u64 expected)
{
    u32 turn = (u32)expected;
    u64 ll = FLAG_LOAD(&theirs->ll[turn % 2].value);
    u64 tiled = FLAG_LOAD(&theirs->posted[turn % WINDOW_SLOTS].value);
    return ((u32)ll == turn && ll != expected) || (u32)tiled == turn;
}

HELPER u32 ll_await(const collective_call *c, u32 peer, u32 turn, u32 at, vector *line, u32 *polls)
{
    while (line->words[1] != turn || line->words[3] != (turn ^ c->w.signature)) {
        *polls = count_poll(*polls);
        if (EVERY_SO_OFTEN(*polls) && has_other_call(flags_of(c, peer), flag_value(&c->w, turn))) {
            report_mismatch(&c->w, peer);
            return 0;
        }
        if (!may_poll_again(&c->w, peer, turn, *polls))
            return 0;
        *line = load_shared(ll_area(c, peer, turn, piece_from(c, peer)) + 2 * (u64)at);
    }
    line->words[1] = line->words[2];
    return 1;
}

/* Collects the 8 bytes at `at` from every rank. False if a wait gave up. */
HELPER u32 ll_collect(const collective_call *c, u32 turn, u64 base, u32 at, u32 left, u32 sum_of)
{
    vector own = load_user(input_for(c, c->w.rank, base) + at, left, 8);
    partial sum;
    u32 polls = 0;
    for (u32 first = 0; first < c->w.ranks; first += BATCH) {
        vector lines[BATCH];
        UNROLL
        for (u32 i = 0, r = first; i < BATCH; i++, r++)
            lines[i] = r < c->w.ranks && r != c->w.rank
                           ? load_shared(ll_area(c, r, turn, piece_from(c, r)) + 2 * (u64)at)
                           : own;
        UNROLL
        for (u32 i = 0, r = first; i < BATCH; i++, r++) {
            if (r >= c->w.ranks)
                continue;
            if (r != c->w.rank && !ll_await(c, r, turn, at, &lines[i], &polls))
                return 0;
            if (c->w.mode & MODE_REDUCES)
                accumulate(&sum, lines[i], r == 0, 8, c->rule, sum_of);
            else
                store_user(result_from(c, r, base) + at, lines[i], left, 8);
        }
    }
    end_wait(&c->w, polls);
    if (c->w.mode & MODE_REDUCES)
        store_user(c->dst + base + at, result_of(&sum, 8, c->rule, sum_of), left, 8);
    return 1;
}

/*
 * A line that was last written 2^32 turns ago would pass for a new one. So long before that, a
 * whole area is overwritten with an old turn, at a moment when no peer can be reading it.
 */
HELPER void ll_clean_if_due(const collective_call *c, u32 parity, u32 turn)
{
    u32 *cleaned = &c->w.state->cleaned[c->w.group][parity];
    if (turn - *cleaned < 1U << 30)
        return;
    vector old = {{0, turn - 2, 0, turn - 2}};
    for (u32 at = 16 * ITEM; at < c->w.ranks * WINDOW_LL_AREA; at += 16 * ITEMS)
        store_shared(ll_area(c, c->w.rank, parity, 0) + at, old);
    BARRIER();
    if (ITEM == 0) {
        FLAG_STORE(&flags_of(c, c->w.rank)->ll[parity].value, (u64)(turn - 2));
        *cleaned = turn;
    }
}

HELPER void run_ll(const collective_call *c)
{
    u32 turn = c->turn + 1;
    u64 base = (u64)c->w.group * c->piece;
    u32 size = piece_size(c, 0, base);
    if (RESUME_POINT(&c->w) == 0)
        ll_post(c, turn, base, size);
    for (u32 at = 8 * (ITEM + (RESUME_POINT(&c->w) ? RESUME_POINT(&c->w) - 1 : 0)); at < size;
         at += 8 * ITEMS) {
        CHECKPOINT(&c->w, 1 + at / 8);
        if (!WITH_SUM_OF(c->rule, ll_collect, c, turn, base, at, size - at))
            break;
    }
    if (STALLED(&c->w))
        return;
    BARRIER(); /* every work-item has read the old turn, and seen every peer in this one */
    ll_clean_if_due(c, (turn + 1) % 2, turn);
    if (ITEM == 0)
        c->w.state->turns[c->w.group] = turn;
}

/* ---- Tiles, each a turn with one flag. ---- */

HELPER u8 *slot_piece(const collective_call *c, u32 rank, u32 turn, u32 index)
{
    return group_area(c, rank) + WINDOW_SLOTS_AT(c->w.ranks) +
           (u64)(turn % WINDOW_SLOTS * c->w.ranks + index) * WINDOW_PIECE;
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
    u32 coded_size =
        c->codec && size == WINDOW_PIECE ? encode_piece(c->codec, coded, from, c->rule.type) : 0;
    write_piece(slot_piece(c, c->w.rank, turn, index), coded_size ? coded : from,
                coded_size ? coded_size : size);
    if (c->codec && ITEM == 0)
        slot_flag(c, c->w.rank, turn, reduced)->coded_sizes[index] = (u16)(coded_size / 16);
}

HELPER void fetch_piece(const collective_call *c, u32 turn, u32 reduced, u32 peer, u32 index,
                        u8 *to, u32 size)
{
    const u8 *from = slot_piece(c, peer, turn, index);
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
    for (u32 r = ITEM; r < c->w.ranks && arrived; r += ITEMS)
        arrived = r == c->w.rank ||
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
    if (ITEM == 0 && !(c->w.mode & MODE_TWO_SHOT))
        age_flag(flags_of(c, c->w.rank)->reduced, turn);
}

/* To `to`, to `shared`, or both; either may be NULL. With the codec, the terms are in scratch. */
HELPER void reduce_piece(const collective_call *c, u32 turn, u64 base, u8 *to, u8 *shared,
                         u32 sum_of)
{
    u32 size = piece_size(c, c->w.rank, base);
    for (u32 at = 16 * ITEM; at < size; at += 16 * ITEMS) {
        vector own = load_user(input_for(c, c->w.rank, base) + at, size - at, 16);
        partial sum;
        for (u32 first = 0; first < c->w.ranks; first += BATCH) {
            vector terms[BATCH];
            UNROLL
            for (u32 i = 0, r = first; i < BATCH; i++, r++)
                terms[i] = r >= c->w.ranks || r == c->w.rank
                               ? own
                               : load_shared((c->codec ? scratch_piece(c, r)
                                                       : slot_piece(c, r, turn, piece_from(c, r))) +
                                             at);
            UNROLL
            for (u32 i = 0, r = first; i < BATCH; i++, r++) {
                if (r < c->w.ranks)
                    accumulate(&sum, terms[i], r == 0, 16, c->rule, sum_of);
            }
        }
        vector result = result_of(&sum, 16, c->rule, sum_of);
        if (shared)
            store_shared(shared + at, result);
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
        if (r != rank)
            fetch_piece(c, turn, 0, r, piece_from(c, r), scratch_piece(c, r), size);
    }
    WITH_SUM_OF(c->rule, reduce_piece, c, turn, base, to,
                two_shot && !c->codec ? slot_piece(c, rank, turn, rank) : 0);
    if (two_shot && c->codec)
        post_piece(c, turn, 1, rank, to, size);
    if (two_shot)
        raise_flag(&c->w, &slot_flag(c, rank, turn, 1)->value, turn);
}

/* Without the codec, loads from several ranks are in flight together. */
HELPER void copy_tile(const collective_call *c, u32 turn, u64 base, u32 reduced)
{
    u32 from_root = c->w.mode & MODE_FROM_ROOT;
    if (!reduced && c->w.mode & MODE_POSTS)
        copy_user(result_from(c, c->w.rank, base), input_for(c, c->w.rank, base),
                  piece_size(c, 0, base));
    if (c->codec || from_root || c->piece > 16 * KERNEL_GROUP_SIZE) {
        for (u32 r = 0; r < c->w.ranks; r++) {
            if (r != c->w.rank && (!from_root || r == c->root))
                fetch_piece(c, turn, reduced, r, reduced ? r : piece_from(c, r),
                            result_from(c, r, base), piece_size(c, r, base));
        }
        return;
    }
    for (u32 at = 16 * ITEM; at < c->piece; at += 16 * ITEMS) {
        for (u32 first = 0; first < c->w.ranks; first += BATCH) {
            vector v[BATCH];
            u32 sizes[BATCH];
            UNROLL
            for (u32 i = 0, r = first; i < BATCH; i++, r++) {
                sizes[i] = r < c->w.ranks && r != c->w.rank ? piece_size(c, r, base) : 0;
                if (at < sizes[i])
                    v[i] = load_shared(slot_piece(c, r, turn, reduced ? r : piece_from(c, r)) + at);
            }
            UNROLL
            for (u32 i = 0, r = first; i < BATCH; i++, r++) {
                if (at < sizes[i])
                    store_user(result_from(c, r, base) + at, v[i], sizes[i] - at, 16);
            }
        }
    }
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
    if (phase == PHASE_COLLECT && mode & MODE_REDUCES && mode & (MODE_COLLECTS | MODE_TWO_SHOT))
        reduce_tile(c, turn, base);
    else if (mode & MODE_COLLECTS)
        copy_tile(c, turn, base, phase == PHASE_GATHER);
    return 1;
}

/*
 * Groups take the tiles in turn. Some collect a turn later than they post, so that half the groups
 * write while the others read, and the link is busy both ways.
 */
HELPER void run_tiles(const collective_call *c, u64 round)
{
    const worker *w = &c->w;
    u32 gated = w->mode & (MODE_GATED_POST | MODE_GATED_COLLECT);
    u64 all = c->part ? (c->part + c->piece - 1) / c->piece : 1;
    u64 first = round * WINDOW_GROUPS(w->ranks) + w->group;
    u32 tiles = gated ? 1 : (u32)((all - first + w->groups - 1) / w->groups);
    u32 lag = tiles > 1 && w->mode & (w->group % 2 ? MODE_LAG_ODD : MODE_LAG_EVEN);
    if (ITEM == 0)
        *c->gave_up = 0;
    BARRIER();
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
        ll_clean_if_due(c, parity, c->turn + tiles);
    if (ITEM == 0)
        w->state->turns[w->group] = c->turn + tiles;
}

#endif
