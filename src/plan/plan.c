#include "plan/plan.h"

#include <math.h>

/* What a link carries in the time that one more chunk costs: about 5 us at 50 GB/s. */
#define CHUNK_OVERHEAD_BYTES 262144.0
#define MIN_PIPELINED_CHUNK (256 * KIB)
/* Kernels take multiprocessors from the application, so they must win by more than noise. */
#define KERNEL_MARGIN 1.03
#define DEFAULT_TILE (16 * KIB)

/* The index of the first sample of at least `bytes`, or of the last. */
static size_t sample_above(const curve *timings, size_t bytes)
{
    size_t i = 0;
    while (i + 1 < timings->count && timings->samples[i].bytes < bytes)
        i++;
    return i;
}

/* Seconds a byte at large sizes, without the latency, from the largest two samples together. */
static double final_slope(const curve *timings)
{
    const sample *last = &timings->samples[timings->count - 1];
    if (timings->count < 3)
        return last->seconds / (double)last->bytes;
    double latency = fmin(timings->samples[0].seconds, fmin(last->seconds, last[-1].seconds) / 2);
    return (last->seconds + last[-1].seconds - 2 * latency) /
           (double)(last->bytes + last[-1].bytes);
}

double curve_seconds(const curve *timings, size_t bytes)
{
    size_t i = sample_above(timings, bytes);
    const sample *high = &timings->samples[i];
    double beyond = (double)bytes - (double)high->bytes;
    if (beyond >= 0)
        return high->seconds + beyond * final_slope(timings);
    if (i == 0)
        return high->seconds;
    const sample *low = high - 1;
    return high->seconds +
           beyond * (high->seconds - low->seconds) / (double)(high->bytes - low->bytes);
}

static size_t nearest_power_of_two(double value)
{
    size_t power = 1;
    while ((double)power * M_SQRT2 < value && power < MAX_CHUNK)
        power *= 2;
    return power;
}

static const sample *nearest_sample(const curve *timings, size_t bytes)
{
    size_t i = sample_above(timings, bytes);
    const sample *high = &timings->samples[i];
    if (i > 0 && (double)bytes * (double)bytes < (double)high->bytes * (double)high[-1].bytes)
        return high - 1;
    return high;
}

/* Filling the pipeline costs one chunk, and each chunk an overhead, so the best chunk size is
 * sqrt(bytes * overhead). */
static size_t model_chunk(size_t bytes)
{
    return max_size(nearest_power_of_two(sqrt((double)bytes * CHUNK_OVERHEAD_BYTES)),
                    MIN_PIPELINED_CHUNK);
}

tuning plan_tuning(protocol_id protocol, const curve *timings, size_t bytes)
{
    if (protocol_table[protocol].single_copy)
        return (tuning){.chunk = bytes};
    if (!timings) {
        if (protocol_table[protocol].uses_tiles)
            return (tuning){MAX_CHUNK, DEFAULT_TILE};
        return (tuning){.chunk = model_chunk(bytes)};
    }
    const sample *near = nearest_sample(timings, bytes);
    tuning tuned = near->tuned;
    /* A winner far below the model's keeps the ring in a cache, which a larger one would not. */
    bool follows_model = !tuned.tile && 2 * tuned.chunk >= model_chunk(near->bytes);
    if (tuned.chunk >= near->bytes)
        tuned.chunk = min_size(bytes, MAX_CHUNK);
    else if (bytes >= 2 * near->bytes && follows_model)
        tuned.chunk =
            nearest_power_of_two((double)tuned.chunk * sqrt((double)bytes / (double)near->bytes));
    return tuned;
}

/* Trained weights code to about 10.9 bits of bf16's 16, 13.9 of fp16's and 26.9 of fp32's 32. */
double plan_extra_coded_bytes(ferry_type type)
{
    return type == FERRY_TYPE_FP16 ? 0.28 : type == FERRY_TYPE_FP32 ? 0.23 : 0;
}

double candidate_seconds(const candidate *each, size_t bytes)
{
    if (!each->timings)
        return 0;
    size_t more = (size_t)((double)bytes * each->extra_bytes);
    return curve_seconds(each->timings, bytes + min_size(more, SIZE_MAX - bytes)) +
           each->extra_seconds;
}

bool plan_choose(const candidate candidates[PROTOCOL_COUNT], size_t bytes, plan *out)
{
    plan best = {.protocol = PROTOCOL_COUNT};
    for (protocol_id protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        const candidate *each = &candidates[protocol];
        if (each->obstacle)
            continue;
        double seconds = candidate_seconds(each, bytes);
        double margin = protocol_table[protocol].uses_kernels ? KERNEL_MARGIN : 1;
        if (best.protocol == PROTOCOL_COUNT || (seconds > 0 && seconds * margin < best.seconds))
            best = (plan){.protocol = protocol, .seconds = seconds};
        if (protocol_table[protocol].unbeatable)
            break;
    }
    if (best.protocol == PROTOCOL_COUNT)
        return false;
    best.tuned = plan_tuning(best.protocol, candidates[best.protocol].timings, bytes);
    *out = best;
    return true;
}
