#include "tool/cmd/trace/timeline.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "tool/profile/event_log.h"
#include "tool/report/json.h"

enum { MAX_TRACKS = 1 << 16, MAX_LAYERS = 64 };

/* A row of the timeline: a stream of one process on one GPU, or a further layer of it. */
typedef struct track {
    uint64_t key;
    size_t number;
    int64_t busy_until;
} track;

typedef struct timeline {
    FILE *stream;
    const event_log *log;
    void *tracks;
    size_t track_count;
    int64_t origins[MAX_LOGGED_PROCESSES];
} timeline;

static void write_string(FILE *stream, const char *text)
{
    json_t *string = json_untrusted(text);
    if (!string || json_dumpf(string, stream, JSON_ENCODE_ANY) != 0)
        fputs("\"\"", stream);
    json_decref(string);
}

static int compare_tracks(const void *a, const void *b)
{
    uint64_t first = ((const track *)a)->key;
    uint64_t second = ((const track *)b)->key;
    return (first > second) - (first < second);
}

/* Names a track when it is first used. NULL past the limit. */
static track *find_track(timeline *t, const trace_record *r, uint64_t layer)
{
    track wanted = {layer << 56 | (uint64_t)r->process << 40 | (uint64_t)r->gpu << 32 | r->stream,
                    .number = t->track_count + 1};
    track *const *found = tfind(&wanted, &t->tracks, compare_tracks);
    if (found)
        return *found;
    track *added = t->track_count < MAX_TRACKS ? malloc(sizeof *added) : NULL;
    if (added)
        *added = wanted;
    if (!added || !tsearch(added, &t->tracks, compare_tracks)) {
        free(added);
        return NULL;
    }
    fprintf(t->stream,
            ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%u,\"tid\":%zu,"
            "\"args\":{\"name\":\"GPU %d, stream %u%s\"}}",
            r->process + 1, wanted.number, r->gpu, r->stream, layer ? ", overlapping" : "");
    t->track_count++;
    return added;
}

/*
 * Perfetto drops an event that starts within another of its track and ends after it, as a stream's
 * kernels can. What finds no free track goes to track 0.
 */
static size_t track_of(timeline *t, const trace_record *r)
{
    track *row;
    for (uint64_t layer = 0; layer < MAX_LAYERS && (row = find_track(t, r, layer)); layer++) {
        if (row->busy_until <= r->start) {
            row->busy_until = r->end;
            return row->number;
        }
    }
    return 0;
}

static void write_copy(FILE *stream, const trace_record *copy)
{
    char sides[2][16] = {"host", "host"};
    if (copy->src != RECORD_HOST)
        snprintf(sides[0], sizeof sides[0], "GPU %d", copy->src);
    if (copy->dst != RECORD_HOST)
        snprintf(sides[1], sizeof sides[1], "GPU %d", copy->dst);
    fprintf(stream, "\"cat\":\"copy\",\"name\":\"%s to %s%s\",\"args\":{\"bytes\":%" PRIu64 "}",
            sides[0], sides[1], copy->flags & COPY_PAGEABLE ? " (pageable)" : "", copy->bytes);
}

static void write_microseconds(FILE *stream, const char *key, int64_t ns)
{
    fprintf(stream, "\"%s\":%" PRId64 ".%03d,", key, ns / NS_PER_US, (int)(ns % NS_PER_US));
}

static void write_event(void *argument, const trace_record *r)
{
    timeline *t = argument;
    if (r->type == RECORD_STREAM_WAIT || r->type == RECORD_HOST_WAIT)
        return;
    size_t row = track_of(t, r);
    fprintf(t->stream, ",\n{\"ph\":\"X\",\"pid\":%u,\"tid\":%zu,", r->process + 1, row);
    write_microseconds(t->stream, "ts", r->start - t->origins[r->process]);
    write_microseconds(t->stream, "dur", r->end - r->start);
    if (r->type == RECORD_COPY) {
        write_copy(t->stream, r);
    } else if (r->type == RECORD_MEMSET) {
        fprintf(t->stream,
                "\"cat\":\"memset\",\"name\":\"memset\",\"args\":{\"bytes\":%" PRIu64 "}",
                r->bytes);
    } else {
        fputs("\"cat\":\"kernel\",\"name\":", t->stream);
        write_string(t->stream, names_text(&t->log->names, r->name));
    }
    fputc('}', t->stream);
}

ferry_status timeline_write(FILE *stream, const void *content)
{
    timeline t = {.stream = stream, .log = content};
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", stream);
    for (size_t i = 0; i < t.log->process_count; i++) {
        t.origins[i] = event_log_origin(t.log, i);
        fprintf(stream,
                "%s\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%zu,\"args\":{\"name\":",
                i ? "," : "", i + 1);
        write_string(stream, t.log->processes[i].title);
        fputs("}}", stream);
    }
    ferry_status status = sorter_walk(t.log->records, write_event, &t);
    fputs("\n]}\n", stream);
    tdestroy(t.tracks, free);
    return status;
}
