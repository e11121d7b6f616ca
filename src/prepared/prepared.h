/* Prepared transfers: sets of copies that are planned once and run many times. */
#ifndef FERRY_PREPARED_PREPARED_H
#define FERRY_PREPARED_PREPARED_H

#include <gpuferry/prepared.h>

#include "engine/buffer.h"
#include "engine/transfer.h"

typedef struct prepared_copy {
    copy_desc desc;
    ferry_copy_options options;
    plan chosen;
    transfer *reserved; /* keeps the queues that every run uses; never runs */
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

/* On success it takes over the descriptor and holds its buffers. Refuses any overlap in the set. */
ferry_status prepared_add(ferry_prepared *set, const copy_desc *desc,
                          const ferry_copy_options *options);
ferry_status prepared_commit(ferry_prepared *set);
/* Launches a run, or captures one if a stream is being captured. `stream` may be NULL. */
ferry_status prepared_start(ferry_prepared *set, const ferry_stream *stream);
ferry_status prepared_wait(ferry_prepared *set, int64_t deadline);
ferry_report prepared_report(ferry_prepared *set, size_t index);
void prepared_drop(ferry_prepared *set);

/* The stream for one side of a copy: `stream` if that is given, or else the copy's own. */
const ferry_stream *prepared_stream(const prepared_copy *copy, side which,
                                    const ferry_stream *stream);

/* capture.c: puts every copy into the graph that the stream `capturing` is building. */
ferry_status prepared_capture(ferry_prepared *set, const ferry_stream *stream,
                              const ferry_stream *capturing);

#endif
