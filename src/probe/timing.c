/* Timing a proven route at each size, and finding the tuning that suits this machine. */
#include "base/clock.h"
#include "base/stats.h"
#include "probe/trial.h"

enum { MAX_VARIANTS = 5, MAX_REPEATS = 15, MIN_REPEATS = 3 };
#define BRIEF_COPY_SECONDS 0.0005
#define SIZE_BUDGET_NS (60 * NS_PER_MS)
/* A route this slow at one size is not timed at larger ones: its rate is known by then. */
#define SLOW_COPY_SECONDS 0.004

typedef struct variant {
    tuning tuned;
    double seconds[MAX_REPEATS];
} variant;

static size_t add_variant(variant *variants, size_t count, size_t bytes, tuning tuned)
{
    tuned.chunk = min_size(min_size(tuned.chunk, MAX_CHUNK), bytes);
    for (size_t i = 0; i < count; i++) {
        if (variants[i].tuned.chunk == tuned.chunk && variants[i].tuned.tile == tuned.tile)
            return count;
    }
    variants[count].tuned = tuned;
    return count + 1;
}

static size_t list_variants(protocol_id protocol, size_t bytes, variant variants[MAX_VARIANTS])
{
    tuning model = plan_tuning(protocol, NULL, bytes);
    size_t count = 0;
    if (protocol_table[protocol].single_copy) {
        variants[count++].tuned = model;
    } else if (protocol_table[protocol].compresses) {
        for (size_t chunk = model.chunk / 4; chunk <= 2 * model.chunk; chunk *= 2)
            count =
                add_variant(variants, count, bytes, (tuning){.chunk = max_size(chunk, 256 * KIB)});
    } else if (protocol_table[protocol].uses_tiles) {
        size_t least = bytes > 4 * MIB ? 8 * KIB : 4 * KIB;
        for (size_t tile = least; tile <= min_size(bytes, 8 * least); tile *= 2)
            count = add_variant(variants, count, bytes, (tuning){model.chunk, tile});
        if (bytes <= MIB)
            count = add_variant(variants, count, bytes, (tuning){.chunk = model.chunk});
    } else {
        for (size_t chunk = model.chunk / (bytes > 16 * MIB ? 8 : 4); chunk <= 2 * model.chunk;
             chunk *= 2)
            count = add_variant(variants, count, bytes, (tuning){.chunk = chunk});
    }
    return count;
}

static ferry_status time_once(trial *t, protocol_id protocol, size_t bytes, tuning tuned,
                              double *seconds)
{
    /* Each copy moves on through the buffers, since a program's data is seldom in a GPU's cache. */
    size_t offset = t->timed_copies++ % max_size(t->size / max_size(bytes, 1), 1) * bytes;
    int64_t start = clock_ns();
    TRY(trial_copy(t, &(plan){.protocol = protocol, .tuned = tuned}, offset, offset, bytes));
    *seconds = (double)(clock_ns() - start) / NS_PER_S;
    return FERRY_OK;
}

/* Disturbances only add time, so fast runs judge a tuning. The model's wins a near tie. */
static sample best_of(variant *variants, size_t count, size_t repeats, protocol_id protocol,
                      size_t bytes)
{
    size_t model_chunk = min_size(plan_tuning(protocol, NULL, bytes).chunk, bytes);
    sample best = {0};
    double best_score = 0;
    for (size_t i = 0; i < count; i++) {
        double score = quantile(variants[i].seconds, repeats, 0.25);
        if (variants[i].tuned.chunk != model_chunk)
            score *= 1.01;
        if (i == 0 || score < best_score) {
            best = (sample){bytes, median(variants[i].seconds, repeats), variants[i].tuned};
            best_score = score;
        }
    }
    return best;
}

/* The variants take turns, so that a drift in the machine's speed favours none. */
static ferry_status time_size(trial *t, protocol_id protocol, size_t bytes, sample *best)
{
    variant variants[MAX_VARIANTS];
    size_t count = list_variants(protocol, bytes, variants);
    size_t repeats = 0;
    double warm_up;
    trial_announce_copies(t);
    TRY(time_once(t, protocol, bytes, variants[count - 1].tuned, &warm_up));

    int64_t until = clock_ns() + SIZE_BUDGET_NS;
    for (; repeats < MIN_REPEATS || (repeats < MAX_REPEATS && clock_ns() < until); repeats++) {
        if (warm_up > SLOW_COPY_SECONDS)
            trial_announce_copies(t);
        for (size_t i = 0; i < count; i++)
            TRY(time_once(t, protocol, bytes, variants[i].tuned, &variants[i].seconds[repeats]));
    }
    *best = best_of(variants, count, repeats, protocol, bytes);
    return FERRY_OK;
}

static ferry_status time_all_sizes(trial *t, protocol_id protocol, curve *out)
{
    out->count = 0;
    for (size_t bytes = 4 * KIB;; bytes = min_size(4 * bytes, t->size)) {
        sample *next = &out->samples[out->count];
        TRY(time_size(t, protocol, bytes, next));
        out->count++;
        /* One slow size may only have met a busy moment. */
        if (bytes == t->size || (bytes >= MIB && next->seconds > SLOW_COPY_SECONDS &&
                                 next[-1].seconds > SLOW_COPY_SECONDS / 4))
            return FERRY_OK;
    }
}

/* All the runs of a small size fit within one disturbance, so those are timed again, later. */
ferry_status trial_time(trial *t, protocol_id protocol, curve *out)
{
    TRY(time_all_sizes(t, protocol, out));
    for (size_t i = 0; i < out->count && out->samples[i].seconds < BRIEF_COPY_SECONDS; i++) {
        sample again;
        TRY(time_size(t, protocol, out->samples[i].bytes, &again));
        if (again.seconds < out->samples[i].seconds)
            out->samples[i] = again;
    }
    return FERRY_OK;
}
