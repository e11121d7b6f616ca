#include "plan/collective_plan.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "kernel/window.h"

/* What is left of trained bf16 weights after coding. */
#define CODED_SHARE 0.69
/* A gate between two processes on one card costs a switch of contexts. */
#define GATE_SECONDS 165e-6
/* A group takes this long to code a piece and to decode one, beside the time on the link. */
#define CODEC_PIECE_SECONDS 40e-6

const char *algorithm_name(window_algorithm algorithm)
{
    static const char *const names[ALGORITHM_COUNT] = {"low-latency", "one-shot", "two-shot",
                                                       "gated"};
    return names[algorithm];
}

/* A short call writes and then reads, each at half as much again as both at once would get. */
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
    if (shape->all_to_all && shape->part > 0 &&
        shape->part <= (size_t)WINDOW_GROUPS(link->ranks) * WINDOW_LL_PIECE)
        seconds[ALGORITHM_LOW_LATENCY] = link->latency + 2 * one_shot;
    if (shape->may_split && link->ranks > 2)
        seconds[ALGORITHM_TWO_SHOT] =
            2.8 * link->latency + link_seconds(link, part, 2 * others * part / link->ranks);
}

/* The groups code while others use the link, so only the first and the last piece add their time.
 */
static bool codec_gains(const window_link *link, double plain_seconds)
{
    return link->codec_rate > link->rate &&
           plain_seconds * CODED_SHARE + 4 * CODEC_PIECE_SECONDS < plain_seconds;
}

static size_t experiment(const char *name, size_t otherwise)
{
    const char *text = getenv(name);
    return text && *text ? (size_t)atol(text) : otherwise;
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
    if (plan.seconds[experiment("XA", plan.algorithm)] > 0)
        plan.algorithm = experiment("XA", plan.algorithm);
    plan.compresses = forced || (shape->may_compress && !link->gated &&
                                 codec_gains(link, plan.seconds[plan.algorithm]));
    plan.part =
        plan.algorithm == ALGORITHM_TWO_SHOT
            ? round_up(divide_up(shape->part, link->ranks), plan.compresses ? WINDOW_PIECE : 256)
            : shape->part;

    size_t groups = experiment("XG", WINDOW_GROUPS(link->ranks));
    if (plan.algorithm == ALGORITHM_LOW_LATENCY)
        plan.piece =
            plan.part <= groups * WINDOW_LL_PIECE / 2 ? WINDOW_LL_PIECE / 2 : WINDOW_LL_PIECE;
    else if (plan.compresses)
        plan.piece = WINDOW_PIECE;
    else
        plan.piece = min_size(round_up(plan.part / groups / (link->gated ? 1 : 4) + 1, 4 * KIB),
                              WINDOW_PIECE);
    if (!plan.compresses)
        plan.piece = experiment("XP", plan.piece);
    plan.groups = (uint32_t)min_size(max_size(divide_up(plan.part, plan.piece), 1), groups);
    plan.lag = experiment("XL", 1);
    return plan;
}
