/* What requests and prepared transfers share around one run of a transfer. */
#ifndef FERRY_ENGINE_STREAMS_H
#define FERRY_ENGINE_STREAMS_H

#include "engine/handle.h"
#include "engine/transfer.h"

/* A device buffer takes a stream of its own API. */
ferry_status run_check_streams(const copy_desc *desc, const ferry_copy_options *options);

/* Holds the stream's endpoint in `out`. `memory` tells whose a default stream is. */
ferry_status run_resolve_stream(engine *e, const ferry_stream *stream, const allocation *memory,
                                stream_dep *out);

/* Sets the transfer's orders, on the calling thread. After a failure, abandon the transfer. */
ferry_status run_resolve_streams(transfer *t, const ferry_stream *src, const ferry_stream *dst);

/* What is known before it runs. */
ferry_report run_report_of(const transfer *t);

/* Completes the report, and adds the copy to the log. */
void run_note_end(ferry_context *context, const transfer *t, int64_t started_at,
                  ferry_report *report);

#endif
