#include "tool/cmd/session.h"

#include "tool/bench/library.h"

ferry_status with_context(invocation *call, ferry_status (*body)(ferry_context *, invocation *))
{
    ferry_context *context;
    TRY(from_library(ferry_open(NULL, &context)));
    ferry_status status = body(context, call);
    ferry_status closed = ferry_close(context);
    return status != FERRY_OK ? status : from_library(closed);
}
