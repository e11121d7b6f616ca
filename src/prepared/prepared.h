/* What a prepared transfer holds. */
#ifndef FERRY_PREPARED_PREPARED_H
#define FERRY_PREPARED_PREPARED_H

#include <gpuferry/prepared.h>

#include "layout/copy_desc.h"

typedef struct prepared_copy {
    cargo load;
    ferry_copy_options options;
    plan chosen;
    transfer *reserved; /* keeps the lanes that every run borrows; never runs */
    ferry_report report;
} prepared_copy;

/* One run's transfers. The progress thread may still list those of the run before. */
typedef struct prepared_run {
    ferry_prepared *set;
    transfer *transfers;
    atomic_size_t listed;
    int64_t started_at;
    bool used;
} prepared_run;

struct ferry_prepared {
    handle header;
    atomic_size_t refcount; /* the caller, the progress thread's transfers, and graphs */
    prepared_copy *copies;
    size_t count, capacity;
    bool committed;
    atomic_bool failed;
    prepared_run runs[2];
    prepared_run *latest;
};

void prepared_drop(ferry_prepared *set);

/* The stream for one side of a copy: `stream` if that is given, or else the copy's own. */
const ferry_stream *prepared_stream(const prepared_copy *copy, side which,
                                    const ferry_stream *stream);

/* capture.c: puts every copy into the graph that the stream `capturing` is building. */
ferry_status prepared_capture(ferry_prepared *set, const ferry_stream *stream,
                              const ferry_stream *capturing);

#endif
