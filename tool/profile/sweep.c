#include "tool/profile/sweep.h"
#include "base/array.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_TRACKS = 1024, RECENT_DOWNLOADS = 256 };

/* Without addresses, an upload must follow a download this closely to pass for its second leg. */
#define ROUND_TRIP_GAP 1e-3
/* From this size up, a copy's rate reflects the link and not the cost of starting it. */
#define RATED_COPY (4 * MIB)

typedef struct waiting {
    int64_t start, end;
    uint64_t bytes;
    uint64_t host_address;
    uint16_t track;
    uint8_t kind;
    uint8_t host_memory;
    bool own;
} waiting;

/* One GPU, as one process sees it. */
typedef struct gpu_track {
    int64_t process;
    int device;
    int64_t now;
    int64_t until[ACTIVITY_COUNT]; /* the end of what has begun by `now` */
} gpu_track;

struct sweep {
    waiting *window;
    size_t count, capacity;
    gpu_track tracks[MAX_TRACKS];
    size_t track_count;
    waiting downloads[RECENT_DOWNLOADS]; /* a ring; a matched one has no bytes */
    size_t download_count;
    waiting last_rated[ACTIVITY_D2H + 1];
};

static void advance(gpu_track *gpu, int64_t to, timeline_sums *sums)
{
    double active[ACTIVITY_COUNT];
    double busy = 0;
    for (size_t kind = 0; kind < ACTIVITY_COUNT; kind++) {
        active[kind] = seconds_between(gpu->now, gpu->until[kind] < to ? gpu->until[kind] : to);
        busy = fmax(busy, active[kind]);
    }
    /* Nothing begins within the step, so each kind is active from its start. */
    double compute = active[ACTIVITY_COMPUTE];
    for (size_t kind = 0; kind < ACTIVITY_COUNT; kind++) {
        sums->active[kind] += active[kind];
        sums->overlapped[kind] += fmin(active[kind], compute);
    }
    double between = fmax(active[ACTIVITY_PEER], active[ACTIVITY_NCCL]);
    double host = fmax(active[ACTIVITY_H2D], active[ACTIVITY_D2H]);
    sums->busy += busy;
    sums->exposed_between_gpus += fmax(0, between - compute);
    sums->exposed_transfers += fmax(0, fmax(between, host) - compute);
    gpu->now = to;
}

/*
 * Counts an event that came too late to be sorted in. It is treated as not overlapped, so that the
 * gain from a faster link stays an upper bound.
 */
static void add_late(activity kind, double seconds, timeline_sums *sums)
{
    bool between = kind == ACTIVITY_PEER || kind == ACTIVITY_NCCL;
    sums->late_events++;
    sums->busy += seconds;
    sums->active[kind] += seconds;
    sums->exposed_between_gpus += between ? seconds : 0;
    sums->exposed_transfers += between || kind <= ACTIVITY_D2H ? seconds : 0;
}

static bool is_second_leg(const sweep *s, const waiting *down, const waiting *up)
{
    if (down->bytes == 0 || s->tracks[down->track].process != s->tracks[up->track].process)
        return false;
    if (down->host_address && up->host_address)
        return up->bytes <= down->bytes &&
               up->host_address - down->host_address <= down->bytes - up->bytes;
    double gap = seconds_between(down->end, up->start);
    if (down->bytes != up->bytes || gap > ROUND_TRIP_GAP + seconds_between(down->start, down->end))
        return false;
    /*
     * On one GPU equal sizes prove little, since a loop's result and its next input often have the
     * same size. So there both copies must also use pageable memory.
     */
    return down->track != up->track ||
           (down->host_memory == USES_PAGEABLE && up->host_memory == USES_PAGEABLE);
}

static void match_upload(sweep *s, const waiting *up, timeline_sums *sums)
{
    for (size_t back = 1; back <= min_size(s->download_count, RECENT_DOWNLOADS); back++) {
        waiting *down = &s->downloads[(s->download_count - back) % RECENT_DOWNLOADS];
        if (!is_second_leg(s, down, up))
            continue;
        double seconds =
            seconds_between(down->start, down->end) + seconds_between(up->start, up->end);
        tally_add(&sums->round_trips, (tally){1, seconds, (double)up->bytes});
        sums->round_trips_between_gpus += down->track != up->track ? seconds : 0;
        sums->round_trips_by_size |= !down->host_address || !up->host_address;
        down->bytes = 0;
        return;
    }
}

static void rate_host_copy(sweep *s, const waiting *copy, timeline_sums *sums)
{
    double seconds = seconds_between(copy->start, copy->end);
    if (copy->bytes < RATED_COPY || copy->host_memory != USES_PINNED || seconds <= 0)
        return;
    waiting *last = &s->last_rated[copy->kind];
    bool other_gpu = s->tracks[last->track].device != s->tracks[copy->track].device;
    if (last->bytes && other_gpu && last->end > copy->start)
        tally_add(&sums->contended, (tally){1, seconds, (double)copy->bytes});
    sums->best_host_rate = fmax(sums->best_host_rate, (double)copy->bytes / seconds);
    *last = *copy;
}

static void settle(sweep *s, const waiting *event, timeline_sums *sums)
{
    gpu_track *gpu = &s->tracks[event->track];
    if (event->start < gpu->now) {
        add_late(event->kind, seconds_between(event->start, event->end), sums);
        return;
    }
    advance(gpu, event->start, sums);
    if (event->end > gpu->until[event->kind])
        gpu->until[event->kind] = event->end;
    if (event->kind > ACTIVITY_D2H || event->bytes < BULK_COPY)
        return;
    rate_host_copy(s, event, sums);
    if (event->own)
        return;
    if (event->kind == ACTIVITY_D2H)
        s->downloads[s->download_count++ % RECENT_DOWNLOADS] = *event;
    else
        match_upload(s, event, sums);
}

static int by_start(const void *left, const void *right)
{
    const waiting *a = left;
    const waiting *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return a->kind != b->kind ? b->kind - a->kind : a->track - b->track;
}

static void settle_earliest(sweep *s, size_t count, timeline_sums *sums)
{
    if (count == 0)
        return;
    qsort(s->window, s->count, sizeof *s->window, by_start);
    for (size_t i = 0; i < count; i++)
        settle(s, &s->window[i], sums);
    s->count -= count;
    for (size_t i = 0; i < s->count; i++)
        s->window[i] = s->window[count + i];
}

/* MAX_TRACKS if there is no room for another. */
static size_t find_track(sweep *s, const gpu_span *span, timeline_sums *sums)
{
    bool new_process = true;
    for (size_t i = s->track_count; i-- > 0;) {
        if (s->tracks[i].process != span->process)
            continue;
        if (s->tracks[i].device == span->device)
            return i;
        new_process = false;
    }
    if (s->track_count == MAX_TRACKS)
        return MAX_TRACKS;
    sums->processes += new_process;
    gpu_track *gpu = &s->tracks[s->track_count];
    *gpu = (gpu_track){.process = span->process, .device = span->device, .now = INT64_MIN};
    for (size_t kind = 0; kind < ACTIVITY_COUNT; kind++)
        gpu->until[kind] = INT64_MIN;
    return s->track_count++;
}

static bool make_room(sweep *s, timeline_sums *sums)
{
    if (s->count == SWEEP_WINDOW)
        settle_earliest(s, SWEEP_WINDOW / 2, sums);
    return array_reserve(&s->window, &s->capacity, s->count + 1, sizeof *s->window);
}

bool sweep_add(sweep **s, const copy_event *event, timeline_sums *sums)
{
    if (!*s)
        *s = calloc(1, sizeof **s);
    if (!*s || !make_room(*s, sums))
        return false;
    size_t index = find_track(*s, &event->span, sums);
    if (index == MAX_TRACKS) {
        add_late(event->kind, seconds_between(event->span.start, event->span.end), sums);
        return true;
    }
    const copy_side *host = event->kind == ACTIVITY_H2D ? &event->src : &event->dst;
    (*s)->window[(*s)->count++] = (waiting){.start = event->span.start,
                                            .end = event->span.end,
                                            .bytes = event->bytes,
                                            .host_address = host->address,
                                            .track = (uint16_t)index,
                                            .kind = (uint8_t)event->kind,
                                            .host_memory = (uint8_t)host->memory,
                                            .own = event->own};
    return true;
}

void sweep_finish(sweep *s, timeline_sums *sums)
{
    if (!s)
        return;
    settle_earliest(s, s->count, sums);
    for (size_t i = 0; i < s->track_count; i++)
        advance(&s->tracks[i], INT64_MAX, sums);
}

void sweep_free(sweep *s)
{
    if (s)
        free(s->window);
    free(s);
}
