/* Stream capture. It collects one stream's records; graphs cannot be instantiated or run. */
#include <stdlib.h>

#include "fake_cuda/stream.h"

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
    ENTER();
    CHECK(stream_resolve(&stream));
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(stream != stream->header.context->legacy_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!stream->capture, ERROR_ILLEGAL_STATE);
    stream->capture = object_create(sizeof *stream->capture, NULL);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    ENTER();
    CHECK(stream_resolve(&stream));
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream->capture)
        *status = stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                               : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

static void graph_destroy(CUgraph graph)
{
    while (graph->records) {
        operation *record = graph->records;
        graph->records = record->next;
        free(record->scratch);
        free(record);
    }
    object_destroy(&graph->header);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    ENTER();
    CHECK(stream_resolve(&stream));
    CUgraph captured = stream->capture;
    REQUIRE(captured, ERROR_ILLEGAL_STATE);
    stream->capture = NULL;
    *graph = captured->invalidated ? NULL : captured;
    if (!captured->invalidated)
        return CUDA_SUCCESS;
    graph_destroy(captured);
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER();
    CHECK(object_check(graph));
    graph_destroy(graph);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

/* NOLINTBEGIN(readability-non-const-parameter): the driver's prototypes. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define UNSUPPORTED(symbol, ...)         \
    CUresult symbol(__VA_ARGS__)         \
    {                                    \
        return CUDA_ERROR_NOT_SUPPORTED; \
    }

UNSUPPORTED(cuStreamGetCaptureInfo_v2, CUstream stream, CUstreamCaptureStatus *status,
            cuuint64_t *id, CUgraph *graph, const CUgraphNode **nodes, size_t *count)
UNSUPPORTED(cuGraphInstantiateWithFlags, CUgraphExec *executable, CUgraph graph,
            unsigned long long flags)
UNSUPPORTED(cuGraphLaunch, CUgraphExec executable, CUstream stream)
UNSUPPORTED(cuGraphExecDestroy, CUgraphExec executable)
UNSUPPORTED(cuUserObjectCreate, CUuserObject *created, void *argument, CUhostFn destroy,
            unsigned references, unsigned flags)
UNSUPPORTED(cuUserObjectRelease, CUuserObject released, unsigned references)
UNSUPPORTED(cuGraphRetainUserObject, CUgraph graph, CUuserObject retained, unsigned references,
            unsigned flags)
/* NOLINTEND(readability-non-const-parameter) */
