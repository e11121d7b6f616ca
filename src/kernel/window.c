/* The kernels of enqueued calls. window.h describes their memory and their words. */
#include "kernel/window_lines.h"
#include "kernel/window_sample.h"
#include "kernel/window_tiles.h"

/* Other groups may set `failed` at any time, so one work-item reads it for its group. That also
 * clears the second word, for all_arrived(). */
HELPER u32 has_failed(const worker *w, u32 *shared)
{
    if (ITEM == 0)
        shared[0] = w->failed, shared[1] = 0;
    BARRIER();
    return *shared;
}

/* A gated kernel has its round in that word, and so no stagger. */
HELPER void stagger(const worker *w, const kernel_args *args)
{
    if (DELAY_STAGGER(args->word[WINDOW_DELAYS]))
        pause_for(w->group * DELAY_STAGGER(args->word[WINDOW_DELAYS]));
}

RESIDENT_KERNEL(ferry_window_ll, WINDOW_RESIDENT)
{
    collective_call c = call_of(worker_of(aux, &args, HOST_GROUP, GROUP, GROUPS), dst, src, &args);
    run_ll(&c, DELAY_PAUSE(args.word[WINDOW_DELAYS]));
    finish(&c.w, &args, 0, 0);
}

RESIDENT_KERNEL(ferry_window_short_all_reduce, WINDOW_RESIDENT)
{
    SHARED u32 gave_up;
    collective_call c = call_of(worker_of(aux, &args, HOST_GROUP, GROUP, GROUPS), dst, src, &args);
    c.gave_up = &gave_up;
    stagger(&c.w, &args);
    run_short_all_reduce(&c, DELAY_PAUSE(args.word[WINDOW_DELAYS]));
    finish(&c.w, &args, 0, 0);
}

HELPER void tiles_kernel(collective_call *c, const kernel_args *args, u32 *shared)
{
    u32 others = ((1U << c->w.ranks) - 1) & ~(1U << c->w.rank);
    c->gave_up = &shared[1];
    u32 suits = !(c->w.mode & MODE_SAMPLED) || !c->codec == !c->w.state->shrinks;
    if (suits && !has_failed(&c->w, shared)) {
        stagger(&c->w, args);
        run_tiles(c, args->word[WINDOW_ROUND], args->word[WINDOW_TILES]);
    }
    finish(&c->w, args, GATE_POSTED, others);
}

RESIDENT_KERNEL(ferry_window_tiles, WINDOW_RESIDENT)
{
    SHARED u32 shared[2];
    collective_call c = call_of(worker_of(aux, &args, HOST_GROUP, GROUP, GROUPS), dst, src, &args);
    tiles_kernel(&c, &args, shared);
}

/* A kernel of its own, since the codec needs many more registers. */
RESIDENT_KERNEL(ferry_window_coded_tiles, WINDOW_RESIDENT)
{
    SHARED u32 shared[2];
    SHARED workspace codec;
    collective_call c = call_of(worker_of(aux, &args, HOST_GROUP, GROUP, GROUPS), dst, src, &args);
    u32 codec_rest = 0;
    c.codec = &codec;
    c.codec_rest = &codec_rest;
    tiles_kernel(&c, &args, shared);
}

RESIDENT_KERNEL(ferry_window_sample, WINDOW_RESIDENT)
{
    SHARED u32 shared[2];
    SHARED u32 close;
    collective_call c = call_of(worker_of(aux, &args, HOST_GROUP, GROUP, GROUPS), dst, src, &args);
    c.gave_up = &shared[1];
    if (ITEM == 0)
        close = 0;
    if (!has_failed(&c.w, shared))
        run_sample(&c, &close);
}

typedef struct listed_message {
    u8 *bytes;
    u64 size;
    u32 peer, sends;
    u64 row_bytes, rows, row_pitch, slice_pitch; /* `rows` is 0 unless it is a region */
} listed_message;

HELPER u8 *byte_at(const listed_message *m, u64 position)
{
    u64 row = position / m->row_bytes;
    return m->bytes + row / m->rows * m->slice_pitch + row % m->rows * m->row_pitch +
           position % m->row_bytes;
}

HELPER void move_region(const listed_message *m, u8 *slot, u64 base, u32 size)
{
    for (u32 at = 16 * ITEM; at < size; at += 16 * ITEMS) {
        u32 count = size - at < 16 ? size - at : 16;
        u32 in_one_row = (base + at) % m->row_bytes + count <= m->row_bytes;
        vector v = {{0}};
        if (!m->sends)
            v = load_volatile(slot + at);
        if (in_one_row && m->sends)
            v = load_user(byte_at(m, base + at), count, 16);
        else if (in_one_row)
            store_user(byte_at(m, base + at), v, count, 16);
        for (u32 i = 0; i < count && !in_one_row; i++) {
            if (m->sends)
                v.words[i / 4] |= (u32)*byte_at(m, base + at + i) << i % 4 * 8;
            else
                *byte_at(m, base + at + i) = (u8)(v.words[i / 4] >> i % 4 * 8);
        }
        if (m->sends)
            store_volatile(slot + at, v);
    }
}

/* The slot of this turn is free once the receiver has read the turn WINDOW_SLOTS before. */
HELPER u32 await_credit(const worker *w, const window_channel *channel, u32 peer, u32 turn,
                        u32 *polls)
{
    while (turn - FLAG32_LOAD(&channel->consumed) > WINDOW_SLOTS) {
        if (!may_poll_again(w, peer, turn, *polls = count_poll(*polls)))
            return 0;
    }
    return 1;
}

HELPER u32 move_message_tile(const worker *w, const listed_message *m, u32 index, u32 turn,
                             u64 base, u32 size, u32 *gave_up)
{
    u32 from = m->sends ? w->rank : m->peer;
    u32 to = m->sends ? m->peer : w->rank;
    window_channel *channel = &w->board->channels[from][to][index];
    u64 *flag = &channel->sent[turn % WINDOW_SLOTS];
    u8 *slot = POINTER(w, w->state->outboxes[to] + WINDOW_MESSAGES_AT(w->ranks)) +
               (from * WINDOW_CHANNELS + index) * WINDOW_CHANNEL_BYTES +
               (u64)(turn % WINDOW_SLOTS) * WINDOW_PIECE;
    u32 polls = 0;
    u32 arrived = ITEM != 0 || (m->sends ? await_credit(w, channel, m->peer, turn, &polls)
                                         : await_flag(w, flag, m->peer, turn, &polls));
    if (!all_arrived(w, arrived, polls, gave_up))
        return 0;
    if (m->rows)
        move_region(m, slot, base, size);
    else if (m->sends)
        write_piece(slot, m->bytes + base, size);
    else
        read_piece(m->bytes + base, slot, size);
    if (m->sends) {
        raise_flag(w, flag, turn);
        return 1;
    }
    BARRIER();
    if (ITEM == 0)
        FLAG32_STORE(&channel->consumed, turn);
    return 1;
}

/* The message's channels take its tiles in turn. A gated round fills each channel's slots once. */
HELPER u32 run_channel(const worker *w, const listed_message *m, u32 index, u64 round, u32 *gave_up)
{
    u64 share = (m->size / WINDOW_CHANNELS + 4096) / 4096 * 4096;
    u64 piece = share < WINDOW_PIECE ? share : WINDOW_PIECE;
    u64 all = m->size ? (m->size + piece - 1) / piece : 1;
    u64 first = round * WINDOW_SLOTS * WINDOW_CHANNELS + index;
    u64 tiles = first < all ? (all - first + WINDOW_CHANNELS - 1) / WINDOW_CHANNELS : 0;
    if (w->mode & (MODE_GATED_POST | MODE_GATED_COLLECT) && tiles > WINDOW_SLOTS)
        tiles = WINDOW_SLOTS;
    u32 *turns = &w->state->message_turns[m->sends][m->peer][index];
    u32 turn = *turns;
    for (u32 tile = RESUME_POINT(w) / WINDOW_CHANNELS; tile < tiles; tile++) {
        u64 base = (first + (u64)tile * WINDOW_CHANNELS) * piece;
        CHECKPOINT(w, tile * WINDOW_CHANNELS + index);
        if (!move_message_tile(w, m, index, turn + 1 + tile, base,
                               (u32)(m->size - base < piece ? m->size - base : piece), gave_up))
            return 0;
    }
    if (ITEM == 0 && tiles > 0)
        *turns = turn + (u32)tiles;
    CHECKPOINT(w, 0);
    return 1;
}

/* Both ends take their channels in rising order, so each may have any number of groups. */
HELPER void move_message(const worker *w, const listed_message *m, u32 count, u64 round,
                         u32 *gave_up)
{
    u32 index = RESUME_POINT(w) ? RESUME_POINT(w) % WINDOW_CHANNELS : w->group / count;
    while (index < WINDOW_CHANNELS && run_channel(w, m, index, round, gave_up))
        index += w->groups / count;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
RESIDENT_KERNEL(ferry_window_messages, WINDOW_RESIDENT)
{
    SHARED u32 shared[2];
    worker w = worker_of(aux, &args, HOST_GROUP, GROUP, GROUPS);
    const u64 *list = w.mode & MODE_NOTED_LIST ? w.state->list : args.word + WINDOW_INLINE_LIST;
    const u64 *entry = list + (u64)(w.group % (u32)args.size) * MESSAGE_WORDS;
    listed_message m = {entry[1] ? POINTER(&w, entry[0]) : 0,
                        entry[1],
                        MESSAGE_PEER(entry[2]),
                        (entry[2] & MESSAGE_SENDS) != 0,
                        0,
                        0,
                        0,
                        0};
    if (MESSAGE_GEOMETRY(entry[2])) {
        const u64 *geometry = list + MESSAGE_GEOMETRY(entry[2]);
        m.row_bytes = geometry[0], m.rows = geometry[1];
        m.row_pitch = geometry[2], m.slice_pitch = geometry[3];
    }
    w.signature = MESSAGE_SIGNATURE(entry[2]);
    if (!has_failed(&w, shared))
        move_message(&w, &m, (u32)args.size, args.word[WINDOW_ROUND], &shared[1]);
    u32 peers = 0;
    for (u64 i = 0; i < args.size; i++)
        peers |= 1U << MESSAGE_PEER(list[i * MESSAGE_WORDS + 2]);
    finish(&w, &args, m.sends ? GATE_EMPTY : GATE_FULL, peers);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
KERNEL(ferry_window_note)
{
    worker w = worker_of(aux, &args, HOST_GROUP, GROUP, GROUPS);
    for (u32 i = ITEM; i < args.size; i += ITEMS)
        w.state->list[args.dst_offset + i] = args.word[i];
    for (u32 kind = ITEM; kind < GATE_KINDS && args.size == 0; kind += ITEMS)
        FLAG32_STORE(&w.board->ranks[w.rank].gates_expected[kind], (u32)args.word[kind]);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): all kernels have one signature. */
KERNEL(ferry_window_await)
{
    if (ITEM == 0 && args.size > 0)
        SPIN_UNTIL(FLAG32_LOAD((const u32 *)(src + args.src_offset)) -
                       (u32)args.word[WINDOW_AWAITED] <
                   1U << 31);
}
