#include "plan/collective_plan.h"

#include <math.h>

#include "base/util.h"
#include "kernel/window.h"

/* A gate between two processes on one card costs a switch of contexts. */
#define GATE_SECONDS 165e-6
/* Groups that keep a card's link full. More of them only queue up behind each other's fences. */
#define CARD_GROUPS 128
/* Pieces of this many bytes from one group of each sharer stay in the host's cache until read. */
#define CARD_PIECE (16 * KIB)
/* A first poll comes best after this share of the time that the lines take to cross the link. */
#define PAUSE_SHARE 0.45
/* More than two ranks on a card start this far apart. */
#define SHARER_SKEW_SECONDS 1e-6
/* Of a multiprocessor. Cards differ by a third, which a pause can bear. */
#define CLOCK_RATE 1.8e9

const char *algorithm_name(window_algorithm algorithm)
{
    static const char *const names[ALGORITHM_COUNT] = {"low-latency", "one-shot", "two-shot",
                                                       "gated"};
    return names[algorithm];
}

static size_t groups_of(const window_link *link)
{
    return link->gated ? WINDOW_GROUPS(link->ranks)
                       : min_size(link->groups, divide_up(CARD_GROUPS, link->sharers));
}

/* `rate` holds each way while both are busy. Reads alone reach 1.5 times that. */
static double link_seconds(const window_link *link, double written, double read)
{
    return link->sharers * fmax((written + read) / (2 * link->rate), read / (1.5 * link->rate));
}

static void predict(const window_link *link, const collective_shape *shape, double *seconds)
{
    double others = link->ranks - 1;
    double part = (double)shape->part;
    double one_shot = link_seconds(link, shape->input_parts ? others * part : part, others * part);
    if (link->gated) {
        seconds[ALGORITHM_GATED] =
            GATE_SECONDS * ceil(part / (WINDOW_GROUPS(link->ranks) * WINDOW_PIECE)) + one_shot +
            link->latency;
        return;
    }
    seconds[ALGORITHM_ONE_SHOT] = 1.6 * link->latency + one_shot;
    if (shape->all_collect && shape->part > 0 &&
        shape->part <= (size_t)groups_of(link) * WINDOW_LL_PIECE)
        seconds[ALGORITHM_LOW_LATENCY] = link->latency + 2 * one_shot;
    if (shape->may_split && link->ranks > 2)
        seconds[ALGORITHM_TWO_SHOT] =
            2.8 * link->latency + link_seconds(link, part, 2 * others * part / link->ranks);
}

/* Groups code while others use the link, which takes a few tiles for each before it pays. */
static bool codec_gains(const window_link *link, const collective_shape *shape, size_t part)
{
    size_t tiles = shape->input_parts ? 8 : 4;
    return !link->gated && link->codec_rate > link->rate &&
           part >= tiles * groups_of(link) * WINDOW_PIECE;
}

static uint32_t pause_cycles(const window_link *link, const collective_shape *shape,
                             window_algorithm algorithm)
{
    double lines = 2.0 * (double)shape->part * (shape->input_parts ? link->ranks - 1 : 1);
    double crossing = PAUSE_SHARE * link->sharers * lines / link->rate +
                      (link->sharers > 2 ? SHARER_SKEW_SECONDS : 0);
    double seconds =
        algorithm == ALGORITHM_LOW_LATENCY ? fmin(crossing, link->latency) : link->latency / 4;
    return link->gated ? 0 : (uint32_t)(seconds * CLOCK_RATE);
}

/* Small pieces give each group several tiles, so that reading overlaps with writing. */
static size_t piece_of(const window_link *link, const collective_plan *plan)
{
    if (plan->algorithm == ALGORITHM_LOW_LATENCY)
        return WINDOW_LL_PIECE;
    if (plan->compresses)
        return WINDOW_PIECE;
    size_t share = divide_up(plan->part, groups_of(link) * (link->gated ? 1 : 8));
    size_t most = link->gated ? WINDOW_PIECE : CARD_PIECE / link->sharers;
    return round_up(max_size(min_size(share, most), 1), 4 * KIB);
}

collective_plan plan_collective(const window_link *link, const collective_shape *shape)
{
    collective_plan plan = {.algorithm = link->gated ? ALGORITHM_GATED : ALGORITHM_ONE_SHOT};
    predict(link, shape, plan.seconds);
    bool forced = shape->must_compress && shape->part >= WINDOW_PIECE;
    for (window_algorithm each = forced ? ALGORITHM_ONE_SHOT : 0; each < ALGORITHM_COUNT; each++) {
        if (plan.seconds[each] > 0 && plan.seconds[each] < plan.seconds[plan.algorithm])
            plan.algorithm = each;
    }
    bool splits = plan.algorithm == ALGORITHM_TWO_SHOT;
    plan.part = splits ? divide_up(shape->part, link->ranks) : shape->part;
    plan.compresses = forced || (shape->may_compress && codec_gains(link, shape, plan.part));
    if (splits)
        plan.part = round_up(plan.part, plan.compresses ? WINDOW_PIECE : 256);
    plan.piece = piece_of(link, &plan);
    plan.groups =
        (uint32_t)min_size(max_size(divide_up(plan.part, plan.piece), 1), groups_of(link));
    plan.pause = pause_cycles(link, shape, plan.algorithm);
    return plan;
}
