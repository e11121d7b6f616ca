#include "comm/schedule.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/util.h"

/* Up to this size a step's latency counts for more than its bytes, so trees beat rings. */
#define SMALL_MESSAGE (128 * KIB)
#define MIN_SEGMENT (512 * KIB)
#define MAX_SEGMENT (32 * MIB)
enum { PEERS_A_ROUND = 4, SEGMENTS_A_RANK = 8, SMALL_GROUP = 16 };

/* Positions count along the ring. */
typedef struct builder {
    const schedule_spec *spec;
    schedule result;
    size_t capacity;
    bool out_of_memory;
    int ranks, position;
    size_t bytes; /* of `count` elements */
} builder;

static int wrap(const builder *b, int position)
{
    return (position % b->ranks + b->ranks) % b->ranks;
}

static int rank_at(const builder *b, int position)
{
    return b->spec->ring[wrap(b, position)];
}

static int position_of(const builder *b, int rank)
{
    int position = 0;
    while (b->spec->ring[position] != rank)
        position++;
    return position;
}

static location at(area in, size_t offset)
{
    return (location){in, offset};
}

static location beyond(location base, size_t offset)
{
    return (location){base.in, base.offset + offset};
}

static void add(builder *b, action added)
{
    schedule *s = &b->result;
    if (s->count == b->capacity) {
        action *grown = realloc(s->actions, (2 * b->capacity + 16) * sizeof *grown);
        if (!grown) {
            b->out_of_memory = true;
            return;
        }
        s->actions = grown;
        b->capacity = 2 * b->capacity + 16;
    }
    if (added.data.in == AREA_SCRATCH)
        s->scratch_size = max_size(s->scratch_size, added.data.offset + added.size);
    added.round = s->rounds;
    s->actions[s->count++] = added;
}

static void end_round(builder *b)
{
    b->result.rounds++;
}

static void send_to(builder *b, int position, location data, size_t size)
{
    add(b, (action){.sends = true, .peer = rank_at(b, position), .data = data, .size = size});
}

static void receive_from(builder *b, int position, location data, size_t size)
{
    add(b, (action){.peer = rank_at(b, position), .data = data, .size = size});
}

static void combine_from(builder *b, int position, location data, size_t size, location operand,
                         bool completes)
{
    add(b, (action){.peer = rank_at(b, position),
                    .data = data,
                    .size = size,
                    .operand = operand,
                    .completes = completes});
}

static void copy_own(builder *b, location to, location from, size_t size)
{
    send_to(b, b->position, from, size);
    receive_from(b, b->position, to, size);
}

/* Empty messages at doubling distances: after them each rank knows that all make the same call. */
static void agree(builder *b)
{
    for (int distance = 1; distance < b->ranks; distance *= 2) {
        send_to(b, b->position + distance, at(AREA_NONE, 0), 0);
        receive_from(b, b->position - distance, at(AREA_NONE, 0), 0);
        end_round(b);
    }
}

static void tree_broadcast(builder *b, int root)
{
    int own = wrap(b, b->position - root);
    int reach = 1;
    while (reach < b->ranks && !(own & reach))
        reach *= 2;
    if (own > 0) {
        receive_from(b, b->position - reach, at(AREA_RESULT, 0), b->bytes);
        end_round(b);
    }
    for (reach /= 2; reach > 0; reach /= 2) {
        if (own + reach < b->ranks)
            send_to(b, b->position + reach, at(AREA_RESULT, 0), b->bytes);
    }
    end_round(b);
}

/* Leaves the result in the root's `sum`. Other ranks use theirs along the way. */
static void tree_reduce(builder *b, int root, location sum, size_t size)
{
    int own = wrap(b, b->position - root);
    location so_far = at(AREA_INPUT, 0);
    for (int reach = 1; reach < b->ranks; reach *= 2) {
        if (own & reach) {
            send_to(b, b->position - reach, so_far, size);
            end_round(b);
            return;
        }
        if (own + reach < b->ranks) {
            combine_from(b, b->position + reach, sum, size, so_far, 2 * reach >= b->ranks);
            so_far = sum;
            end_round(b);
        }
    }
}

/* Enough segments that filling the line is a small part of the time, whatever its length. */
static size_t segment_size(const builder *b)
{
    size_t wanted = b->ranks == 2 ? b->bytes : b->bytes / SEGMENTS_A_RANK / (size_t)(b->ranks - 2);
    return round_up(min_size(max_size(wanted, MIN_SEGMENT), MAX_SEGMENT), 64 * KIB);
}

static void line_broadcast(builder *b, int root)
{
    int own = wrap(b, b->position - root);
    size_t segment = segment_size(b);
    for (size_t offset = 0; offset < b->bytes + segment; offset += segment) {
        if (own > 0 && offset < b->bytes)
            receive_from(b, b->position - 1, at(AREA_RESULT, offset),
                         min_size(segment, b->bytes - offset));
        if (own < b->ranks - 1 && offset > 0)
            send_to(b, b->position + 1, at(AREA_RESULT, offset - segment),
                    min_size(segment, b->bytes - (offset - segment)));
        end_round(b);
    }
}

static void line_reduce(builder *b, int root)
{
    int own = wrap(b, b->position - root - 1);
    int last = b->ranks - 1;
    size_t segment = segment_size(b);
    for (size_t k = 0, offset = 0; offset < b->bytes + segment; k++, offset += segment) {
        if (own > 0 && offset < b->bytes)
            combine_from(b, b->position - 1,
                         own == last ? at(AREA_RESULT, offset) : at(AREA_SCRATCH, k % 2 * segment),
                         min_size(segment, b->bytes - offset), at(AREA_INPUT, offset), own == last);
        if (own < last && k > 0)
            send_to(b, b->position + 1,
                    own == 0 ? at(AREA_INPUT, offset - segment)
                             : at(AREA_SCRATCH, (k - 1) % 2 * segment),
                    min_size(segment, b->bytes - (offset - segment)));
        end_round(b);
    }
}

/* Where part `index` of an all-reduce starts: evenly, at multiples of 256 bytes. */
static size_t part_start(const builder *b, int index)
{
    size_t units = divide_up(b->bytes, 256);
    size_t ranks = (size_t)b->ranks;
    size_t i = (size_t)index;
    return min_size((units / ranks * i + min_size(i, units % ranks)) * 256, b->bytes);
}

static void ring_all_reduce(builder *b)
{
    for (int turn = 0; turn < 2 * (b->ranks - 1); turn++) {
        int out = wrap(b, b->position - turn);
        int in = wrap(b, out - 1);
        size_t out_start = part_start(b, out);
        size_t in_start = part_start(b, in);
        size_t in_size = part_start(b, in + 1) - in_start;
        send_to(b, b->position + 1, at(turn == 0 ? AREA_INPUT : AREA_RESULT, out_start),
                part_start(b, out + 1) - out_start);
        if (turn < b->ranks - 1)
            combine_from(b, b->position - 1, at(AREA_RESULT, in_start), in_size,
                         at(AREA_INPUT, in_start), turn == b->ranks - 2);
        else
            receive_from(b, b->position - 1, at(AREA_RESULT, in_start), in_size);
        end_round(b);
    }
}

static location part_of(const builder *b, area in, int position)
{
    return at(in, (size_t)rank_at(b, position) * b->bytes);
}

static bool takes_one_step(const builder *b)
{
    return b->ranks <= SMALL_GROUP && b->bytes * (size_t)b->ranks <= SMALL_MESSAGE;
}

static void all_gather(builder *b)
{
    if (!b->spec->in_place)
        copy_own(b, part_of(b, AREA_RESULT, b->position), at(AREA_INPUT, 0), b->bytes);
    for (int turn = 1; turn < b->ranks; turn++) {
        int distance = takes_one_step(b) ? turn : 1;
        send_to(b, b->position + distance,
                turn == distance ? at(AREA_INPUT, 0)
                                 : part_of(b, AREA_RESULT, b->position - turn + 1),
                b->bytes);
        receive_from(b, b->position - distance, part_of(b, AREA_RESULT, b->position - turn),
                     b->bytes);
        if (!takes_one_step(b))
            end_round(b);
    }
    end_round(b);
}

static void small_reduce_scatter(builder *b)
{
    tree_reduce(b, 0, at(AREA_SCRATCH, 0), b->bytes * (size_t)b->ranks);
    for (int position = 0; b->position == 0 && position < b->ranks; position++)
        send_to(b, position, part_of(b, AREA_SCRATCH, position), b->bytes);
    receive_from(b, 0, at(AREA_RESULT, 0), b->bytes);
    end_round(b);
}

static void ring_reduce_scatter(builder *b)
{
    size_t segment = min_size(round_up(b->bytes, 256), MAX_SEGMENT);
    for (size_t offset = 0; offset < b->bytes; offset += segment) {
        size_t size = min_size(segment, b->bytes - offset);
        location so_far = beyond(part_of(b, AREA_INPUT, b->position - 1), offset);
        for (int turn = 1; turn < b->ranks; turn++) {
            bool last = turn == b->ranks - 1;
            send_to(b, b->position + 1, so_far, size);
            so_far =
                last ? at(AREA_RESULT, offset) : at(AREA_SCRATCH, (size_t)(turn + 1) % 2 * segment);
            combine_from(b, b->position - 1, so_far, size,
                         beyond(part_of(b, AREA_INPUT, b->position - turn - 1), offset), last);
            end_round(b);
        }
    }
}

static void all_to_all(builder *b)
{
    area from = b->spec->in_place ? AREA_SCRATCH : AREA_INPUT;
    if (b->spec->in_place) {
        copy_own(b, at(AREA_SCRATCH, 0), at(AREA_INPUT, 0), b->bytes * (size_t)b->ranks);
        end_round(b);
    }
    for (int distance = 0; distance < b->ranks; distance++) {
        send_to(b, b->position + distance, part_of(b, from, b->position + distance), b->bytes);
        receive_from(b, b->position - distance, part_of(b, AREA_RESULT, b->position - distance),
                     b->bytes);
        if (!takes_one_step(b) && distance % PEERS_A_ROUND == PEERS_A_ROUND - 1)
            end_round(b);
    }
    end_round(b);
}

static void move_data(builder *b)
{
    int root = position_of(b, b->spec->root);
    bool small = b->bytes <= SMALL_MESSAGE;
    switch (b->spec->call) {
    case COLLECTIVE_BROADCAST:
        (small ? tree_broadcast : line_broadcast)(b, root);
        break;
    case COLLECTIVE_REDUCE:
        if (small)
            tree_reduce(b, root, at(b->position == root ? AREA_RESULT : AREA_SCRATCH, 0), b->bytes);
        else
            line_reduce(b, root);
        break;
    case COLLECTIVE_ALL_REDUCE:
        if (!small) {
            ring_all_reduce(b);
            break;
        }
        tree_reduce(b, 0, at(AREA_RESULT, 0), b->bytes);
        tree_broadcast(b, 0);
        break;
    case COLLECTIVE_ALL_GATHER:
        all_gather(b);
        break;
    case COLLECTIVE_REDUCE_SCATTER:
        (takes_one_step(b) ? small_reduce_scatter : ring_reduce_scatter)(b);
        break;
    default:
        all_to_all(b);
    }
}

ferry_status schedule_build(const schedule_spec *spec, schedule *out)
{
    builder b = {.spec = spec, .ranks = spec->size, .bytes = spec->count * spec->element_size};
    b.position = position_of(&b, spec->rank);
    agree(&b);
    if (b.bytes > 0 && b.ranks > 1) {
        move_data(&b);
    } else if (b.bytes > 0 && spec->call != COLLECTIVE_BROADCAST && !spec->in_place) {
        copy_own(&b, at(AREA_RESULT, 0), at(AREA_INPUT, 0), b.bytes);
        end_round(&b);
    }
    if (b.out_of_memory) {
        free(b.result.actions);
        return fail(FERRY_NO_MEMORY, "no memory to schedule a collective");
    }
    *out = b.result;
    return FERRY_OK;
}
