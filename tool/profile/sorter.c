#include "tool/profile/sorter.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/util.h"

enum { RUN_LENGTH = 1 << 18, WINDOW_LENGTH = 128 };

/* The file holds whole sorted runs. The last, shorter run stays in memory. */
struct sorter {
    int file;
    size_t runs_written;
    int error;
    size_t count;
    trace_record records[RUN_LENGTH];
};

typedef struct run {
    const trace_record *next, *end;
    off_t offset;
    size_t unread;
    trace_record window[WINDOW_LENGTH];
} run;

const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

ferry_status sorter_create(sorter **out)
{
    sorter *s = malloc(sizeof *s);
    if (!s)
        return fail(FERRY_NO_MEMORY, "no memory for sorting records");
    s->file = -1;
    s->runs_written = s->count = 0;
    s->error = 0;
    *out = s;
    return FERRY_OK;
}

void sorter_free(sorter *s)
{
    if (s && s->file >= 0)
        close(s->file);
    free(s);
}

static int compare_records(const void *first, const void *second)
{
    const trace_record *a = first;
    const trace_record *b = second;
    if (record_time(a) != record_time(b))
        return record_time(a) < record_time(b) ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static int open_unnamed_file(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/gpuferry-XXXXXX", temporary_folder());
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

static bool write_run(sorter *s)
{
    if (s->file < 0)
        s->file = open_unnamed_file();
    if (s->file < 0)
        return false;
    qsort(s->records, s->count, sizeof *s->records, compare_records);
    for (size_t done = 0; done < sizeof s->records;) {
        ssize_t written = write(s->file, (char *)s->records + done, sizeof s->records - done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    s->runs_written++;
    s->count = 0;
    return true;
}

void sorter_add(sorter *s, const trace_record *record)
{
    if (!s->error && s->count == RUN_LENGTH && !write_run(s))
        s->error = errno;
    if (!s->error)
        s->records[s->count++] = *record;
}

/* False at the run's end. */
static bool refill(sorter *s, run *r)
{
    if (r->next != r->end)
        return true;
    size_t count = min_size(r->unread, WINDOW_LENGTH);
    ssize_t size = (ssize_t)(count * sizeof *r->window);
    if (count && pread(s->file, r->window, (size_t)size, r->offset) != size)
        s->error = EIO;
    r->offset += size;
    r->unread -= count;
    r->next = r->window;
    r->end = r->window + count;
    return count && !s->error;
}

static void sift_down(run **heap, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && compare_records(heap[child + 1]->next, heap[child]->next) < 0)
            child++;
        if (compare_records(heap[at]->next, heap[child]->next) <= 0)
            return;
        run *parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

static void merge_runs(sorter *s, run *runs, run **heap, record_visitor *visit, void *argument)
{
    qsort(s->records, s->count, sizeof *s->records, compare_records);
    size_t count = 0;
    for (size_t i = 0; i <= s->runs_written; i++) {
        if (i < s->runs_written) {
            runs[i].offset = (off_t)(i * sizeof s->records);
            runs[i].unread = RUN_LENGTH;
        } else {
            runs[i].next = s->records;
            runs[i].end = s->records + s->count;
        }
        if (refill(s, &runs[i]))
            heap[count++] = &runs[i];
    }
    for (size_t i = count; i-- > 0;)
        sift_down(heap, count, i);
    while (count && !s->error) {
        visit(argument, heap[0]->next++);
        if (!refill(s, heap[0]))
            heap[0] = heap[--count];
        sift_down(heap, count, 0);
    }
}

ferry_status sorter_walk(sorter *s, record_visitor *visit, void *argument)
{
    run *runs = calloc(s->runs_written + 1, sizeof *runs);
    run **heap = calloc(s->runs_written + 1, sizeof *heap);
    if (runs && heap)
        merge_runs(s, runs, heap, visit, argument);
    else
        s->error = ENOMEM;
    free(runs);
    free(heap);
    if (s->error)
        return fail(FERRY_SYSTEM_ERROR, "cannot sort the records in %s (TMPDIR moves this): %s",
                    temporary_folder(), strerror(s->error));
    return FERRY_OK;
}
