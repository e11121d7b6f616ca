/*
 * Records come in order of time. A piece of work starts once its stream, the events that the stream
 * waits for, its link and the host's launch allow. Launch times are not traced, so they are
 * inferred: work that began right after its dependencies ended had been queued in advance, and any
 * other work began at the moment of its launch.
 */
#include "tool/profile/what_if_replay.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/util.h"

enum { HISTORY = 64, MAX_STREAMS = 4096, MAX_WAIT_CHAIN = 64 };

/* The driver lets the host run about a thousand launches ahead of a stream. */
enum { MAX_PENDING_WAITS = 1024 };

/* The longest pause before queued work: between kernels, and where the engine changes. */
#define KERNEL_GAP (3.0 * NS_PER_US)
#define ENGINE_GAP (10.0 * NS_PER_US)

/* One instant on both timelines, in nanoseconds from the start of its input. */
typedef struct instant {
    double traced, replayed;
} instant;

#define LONG_AGO ((instant){-INFINITY, -INFINITY})

/* The ends of a stream's latest work, or of the host's latest waits. */
typedef struct history {
    size_t count;
    uint32_t orders[HISTORY];
    instant ends[HISTORY];
} history;

typedef struct pending_wait {
    uint32_t order;
    stream_mark awaited;
} pending_wait;

typedef struct stream_state {
    uint64_t key;
    history work;
    bool ended_with_kernel;
    size_t waits_queued, waits_taken;
    pending_wait waits[MAX_PENDING_WAITS];
} stream_state;

typedef struct process_state {
    bool started;
    int64_t origin;
    instant start;
    instant gpu_ends[RECORD_MAX_GPUS];
    instant end;
    history host;
} process_state;

/* One direction of a link. */
typedef struct link_direction {
    const logged_process *user; /* the last; NULL at first */
    instant free_at;
} link_direction;

typedef struct replay {
    const event_log *log;
    copy_pricer *price;
    void *argument;
    process_state *processes;
    void *streams;
    size_t stream_count;
    bool out_of_memory;
    link_direction outbound[LINK_USE_COUNT][RECORD_MAX_GPUS],
        inbound[LINK_USE_COUNT][RECORD_MAX_GPUS];
} replay;

static instant later(instant a, instant b)
{
    return (instant){fmax(a.traced, b.traced), fmax(a.replayed, b.replayed)};
}

static double delay_at(instant time)
{
    return time.replayed - time.traced;
}

static void remember(history *h, uint32_t order, instant end)
{
    h->orders[h->count % HISTORY] = order;
    h->ends[h->count++ % HISTORY] = end;
}

static instant newest(const history *h, instant otherwise)
{
    return h->count ? h->ends[(h->count - 1) % HISTORY] : otherwise;
}

/* The newest entry from before call `order`. */
static instant newest_before(const history *h, uint32_t order, instant otherwise)
{
    for (size_t age = 1; age <= min_size(h->count, HISTORY); age++)
        if (order_precedes(h->orders[(h->count - age) % HISTORY], order))
            return h->ends[(h->count - age) % HISTORY];
    return otherwise;
}

/* ---- Streams ---- */

static int compare_streams(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* Other profilers number the streams of each GPU apart. */
static uint64_t stream_key(const replay *r, const trace_record *record, uint32_t stream)
{
    uint64_t gpu = r->log->processes[record->process].knows_order ? 0 : (uint64_t)record->gpu;
    return (uint64_t)record->process << 40 | gpu << 32 | stream;
}

static stream_state *find_stream(const replay *r, uint64_t key)
{
    stream_state *const *found = tfind(&key, &r->streams, compare_streams);
    return found ? *found : NULL;
}

static stream_state *stream_of(replay *r, const trace_record *record)
{
    uint64_t key = stream_key(r, record, record->stream);
    stream_state *stream = find_stream(r, key);
    if (stream)
        return stream;
    /* At the limit, forget all streams: a program with so many no longer uses the early ones. */
    if (r->stream_count++ == MAX_STREAMS) {
        tdestroy(r->streams, free);
        r->streams = NULL;
        r->stream_count = 1;
    }
    stream = calloc(1, sizeof *stream);
    if (stream)
        stream->key = key;
    if (stream && tsearch(stream, &r->streams, compare_streams))
        return stream;
    free(stream);
    r->out_of_memory = true;
    return NULL;
}

static instant end_of_awaited(const replay *r, const trace_record *cause, stream_mark awaited,
                              size_t depth);

/*
 * Enters the waits that were queued before call `order` into the stream's history. What they wait
 * for has been replayed by now, since `cause` came after it. A stream may only pass a wait on.
 */
static void settle_waits(const replay *r, const trace_record *cause, stream_state *stream,
                         uint32_t order, size_t depth)
{
    while (depth < MAX_WAIT_CHAIN && stream->waits_taken < stream->waits_queued) {
        pending_wait wait = stream->waits[stream->waits_taken % MAX_PENDING_WAITS];
        if (!order_precedes(wait.order, order))
            return;
        stream->waits_taken++;
        instant awaited = end_of_awaited(r, cause, wait.awaited, depth + 1);
        instant previous = newest(&stream->work, LONG_AGO);
        stream->ended_with_kernel &= awaited.traced <= previous.traced;
        remember(&stream->work, wait.order, later(previous, awaited));
    }
}

static instant end_of_awaited(const replay *r, const trace_record *cause, stream_mark awaited,
                              size_t depth)
{
    if (awaited.stream == EVERY_STREAM)
        return r->processes[cause->process].gpu_ends[cause->gpu];
    stream_state *stream = find_stream(r, stream_key(r, cause, awaited.stream));
    if (!stream)
        return LONG_AGO;
    settle_waits(r, cause, stream, awaited.order, depth);
    return newest_before(&stream->work, awaited.order, LONG_AGO);
}

static void queue_wait(stream_state *stream, const trace_record *wait)
{
    if (stream->waits_queued - stream->waits_taken == MAX_PENDING_WAITS)
        stream->waits_taken++;
    stream->waits[stream->waits_queued++ % MAX_PENDING_WAITS] =
        (pending_wait){wait->order, wait->awaited};
}

/* ---- The host ---- */

/* A process that starts after another has ended, as in a script, inherits its delay. */
static process_state *process_of(replay *r, const trace_record *record)
{
    process_state *own = &r->processes[record->process];
    if (own->started)
        return own;
    const logged_process *all = r->log->processes;
    own->origin = event_log_origin(r->log, record->process);
    instant before = {0, 0};
    for (size_t i = 0; i < r->log->process_count; i++)
        if (r->processes[i].started && all[i].input == all[record->process].input &&
            all[i].last <= record->start && r->processes[i].end.traced > before.traced)
            before = r->processes[i].end;
    own->start = own->end = before;
    for (size_t gpu = 0; gpu < RECORD_MAX_GPUS; gpu++)
        own->gpu_ends[gpu] = LONG_AGO;
    own->started = true;
    return own;
}

/* The end of the last wait before the host made call `order`. */
static instant host_before(const process_state *process, uint32_t order)
{
    const history *h = &process->host;
    return newest_before(h, order,
                         h->count > HISTORY ? h->ends[h->count % HISTORY] : process->start);
}

static void replay_host_wait(const replay *r, process_state *process, const trace_record *wait)
{
    double start = (double)(wait->start - process->origin);
    double end = (double)(wait->end - process->origin);
    instant began = {start, start + delay_at(host_before(process, wait->order))};
    instant over = later(began, end_of_awaited(r, wait, wait->awaited, 0));
    remember(&process->host, wait->order, (instant){end, end + delay_at(over)});
}

static instant host_at_launch(const replay *r, process_state *process, const trace_record *work,
                              double start)
{
    if (r->log->processes[work->process].knows_order)
        return host_before(process, work->order);
    /*
     * If the trace has no host waits, assume that the host waited whenever the GPUs ran out of
     * work.
     */
    if (start > process->end.traced + ENGINE_GAP)
        remember(&process->host, 0, process->end);
    return newest(&process->host, process->start);
}

/* ---- Work ---- */

static size_t directions_of(replay *r, const trace_record *copy, link_use link,
                            link_direction *directions[2])
{
    size_t count = 0;
    if (link != ON_NO_LINK && copy->src != RECORD_HOST)
        directions[count++] = &r->outbound[link][copy->src];
    if (link != ON_NO_LINK && copy->dst != RECORD_HOST)
        directions[count++] = &r->inbound[link][copy->dst];
    return count;
}

static double replayed_start(double start, instant ready, instant host, double longest_gap)
{
    double gap = start - ready.traced;
    if (gap <= longest_gap)
        return fmax(ready.replayed + gap, host.replayed + fmin(start - host.traced, ENGINE_GAP));
    return fmax(ready.replayed + longest_gap, start + delay_at(host));
}

static void replay_work(replay *r, process_state *process, stream_state *stream,
                        const trace_record *work)
{
    const logged_process *owner = &r->log->processes[work->process];
    double start = (double)(work->start - process->origin);
    double duration = (double)(work->end - work->start);
    copy_price price = {0};
    bool repriced = work->type == RECORD_COPY && r->price(r->argument, work, &price);

    settle_waits(r, work, stream, work->order, 0);
    instant ready = newest(&stream->work, LONG_AGO);
    link_direction *directions[2];
    size_t direction_count = repriced ? directions_of(r, work, price.link, directions) : 0;
    for (size_t i = 0; i < direction_count; i++)
        if (directions[i]->user && directions[i]->user->input == owner->input)
            ready = later(ready, (instant){fmin(directions[i]->free_at.traced, start),
                                           directions[i]->free_at.replayed});
    bool is_kernel = work->type == RECORD_KERNEL;
    bool same_engine = is_kernel && stream->ended_with_kernel;
    double begins = replayed_start(start, ready, host_at_launch(r, process, work, start),
                                   same_engine ? KERNEL_GAP : ENGINE_GAP);
    instant end = {start + duration, begins + (repriced ? price.seconds * NS_PER_S : duration)};

    for (size_t i = 0; i < direction_count; i++)
        *directions[i] = (link_direction){owner, end};
    remember(&stream->work, work->order, end);
    stream->ended_with_kernel = is_kernel;
    process->gpu_ends[work->gpu] = later(process->gpu_ends[work->gpu], end);
    process->end = later(process->end, end);
    if (work->flags & COPY_BLOCKING)
        remember(&process->host, work->order, end);
}

static void replay_record(void *argument, const trace_record *record)
{
    replay *r = argument;
    const logged_process *owner = &r->log->processes[record->process];
    if (owner->first > owner->last)
        return;
    process_state *process = process_of(r, record);
    if (record->type == RECORD_HOST_WAIT) {
        replay_host_wait(r, process, record);
        return;
    }
    stream_state *stream = stream_of(r, record);
    if (stream && record->type == RECORD_STREAM_WAIT)
        queue_wait(stream, record);
    else if (stream)
        replay_work(r, process, stream, record);
}

ferry_status replay_log(const event_log *log, copy_pricer *price, void *argument, what_if *result)
{
    replay r = {.log = log, .price = price, .argument = argument};
    r.processes = calloc(log->process_count + 1, sizeof *r.processes);
    ferry_status status = r.processes ? sorter_walk(log->records, replay_record, &r) : FERRY_OK;
    if (!r.processes || r.out_of_memory)
        status = fail(FERRY_NO_MEMORY, "no memory for the replay");
    instant end = {0, 0};
    for (size_t i = 0; r.processes && i < log->process_count; i++)
        end = later(end, r.processes[i].end);
    result->traced_seconds = end.traced / NS_PER_S;
    result->predicted_seconds = end.replayed / NS_PER_S;
    tdestroy(r.streams, free);
    free(r.processes);
    return status;
}
