/* From a caller's streams to dependencies. Default streams are the calling thread's. */
#ifndef FERRY_ENGINE_STREAMS_H
#define FERRY_ENGINE_STREAMS_H

#include "engine/transfer.h"

/* Holds the stream's endpoint in `out`. A default stream is that of `memory`'s context. */
ferry_status stream_resolve(engine *e, const ferry_stream *stream, const allocation *memory,
                            stream_dep *out);
/* Sets both of the transfer's dependencies. After a failure, abandon the transfer. */
ferry_status transfer_resolve_streams(transfer *t, const ferry_stream *src,
                                      const ferry_stream *dst);

#endif
