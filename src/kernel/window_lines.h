/* The low-latency protocol: lines carry their flags. One turn, in which every rank collects from
 * all. */
#ifndef FERRY_KERNEL_WINDOW_LINES_H
#define FERRY_KERNEL_WINDOW_LINES_H

#include "kernel/window_collective.h"

#if WINDOW_LL_PIECE > 8 * KERNEL_GROUP_SIZE
#error "a work-item keeps its one line in registers"
#endif

/* The second flag also has the signature, so that a line of another call never passes. */
HELPER void ll_post_line(const collective_call *c, u8 *to, vector data, u32 turn)
{
    vector line = {{data.words[0], turn, data.words[1], turn ^ c->w.signature}};
    store_volatile(to, line);
}

HELPER void ll_post(const collective_call *c, u8 *area, u32 turn, u64 base, u32 at, u32 left,
                    vector own)
{
    if (!(c->w.mode & MODE_INPUT_PARTS)) {
        ll_post_line(c, area + c->w.rank * WINDOW_LL_AREA + 2 * (u64)at, own, turn);
        return;
    }
    for (u32 r = 0; r < c->w.ranks; r++) {
        if (r != c->w.rank)
            ll_post_line(c, area + r * WINDOW_LL_AREA + 2 * (u64)at,
                         load_user(input_for(c, r, base) + at, left, 8), turn);
    }
}

/* A peer that has this turn under another signature, in either protocol, will never send the line.
 */
OUT_OF_LINE u32 has_other_call(window_flags *own, const window_flags *theirs, u64 expected)
{
    u32 turn = (u32)expected;
    FLAG_STORE(&own->ll[turn % 2].value, expected);
    u64 ll = FLAG_LOAD(&theirs->ll[turn % 2].value);
    u64 tiled = FLAG_LOAD(&theirs->posted[turn % WINDOW_SLOTS].value);
    return ((u32)ll == turn && ll != expected) || (u32)tiled == turn;
}

HELPER u32 ll_await(const collective_call *c, u32 peer, u32 turn, u32 at, vector *line, u32 *polls)
{
    while (line->words[1] != turn || line->words[3] != (turn ^ c->w.signature)) {
        *polls = count_poll(*polls);
        if (EVERY_SO_OFTEN(*polls) &&
            has_other_call(flags_of(c, c->w.rank), flags_of(c, peer), flag_value(&c->w, turn))) {
            report_mismatch(&c->w, peer);
            return 0;
        }
        if (!may_poll_again(&c->w, peer, turn, *polls))
            return 0;
        *line = load_volatile(ll_area(c, peer, turn, piece_from(c, peer)) + 2 * (u64)at);
    }
    line->words[1] = line->words[2];
    return 1;
}

/* Collects the 8 bytes at `at` from every rank. False if a wait gave up. */
HELPER u32 ll_collect(const collective_call *c, u32 turn, u64 base, u32 at, u32 left, vector own,
                      u32 sum_of)
{
    partial sum = {{0}};
    u32 polls = 0;
    for (u32 first = 0; first < c->w.ranks; first += BATCH) {
        vector lines[BATCH];
        UNROLL
        for (u32 i = 0, r = first; i < BATCH; i++, r++)
            lines[i] = r < c->w.ranks && r != c->w.rank
                           ? load_volatile(ll_area(c, r, turn, piece_from(c, r)) + 2 * (u64)at)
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

/* A work-item has one line. Its loads all come first, so that they are in flight together. */
HELPER void run_ll(const collective_call *c, u32 pause)
{
    u32 turn = c->turn + 1;
    u64 base = (u64)c->w.group * c->piece;
    u32 size = piece_size(c, 0, base);
    u32 cleaned[2] = {c->w.state->cleaned[c->w.group][0], c->w.state->cleaned[c->w.group][1]};
    u8 *area = ll_area(c, c->w.rank, turn, 0);
    vector own = {{0}};
    for (u32 at = 8 * ITEM; at < size && RESUME_POINT(&c->w) == 0; at += 8 * ITEMS) {
        own = load_user(input_for(c, c->w.rank, base) + at, size - at, 8);
        if (!c->w.failed)
            ll_post(c, area, turn, base, at, size - at, own);
    }
    pause_for(pause);
    for (u32 at = 8 * (ITEM + (RESUME_POINT(&c->w) ? RESUME_POINT(&c->w) - 1 : 0));
         at < size && !c->w.failed; at += 8 * ITEMS) {
        CHECKPOINT(&c->w, 1 + at / 8);
        if (ITEMS == 1)
            own = load_user(input_for(c, c->w.rank, base) + at, size - at, 8);
        if (!WITH_SUM_OF(c->rule, ll_collect, c, turn, base, at, size - at, own))
            break;
    }
    if (STALLED(&c->w))
        return;
    BARRIER(); /* every work-item has read the old turn, and seen every peer in this one */
    clean_if_due(c, (turn + 1) % 2, turn, turn % 2 ? cleaned[0] : cleaned[1]);
    if (ITEM == 0)
        c->w.state->turns[c->w.group] = turn;
}

#endif
