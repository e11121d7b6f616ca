/* A library with libgpuferry's file name, by which the tracer knows gpuferry's staging memory. */
#include "tool/trace/fake_cupti.h"

int fake_ferry_pin(const uintptr_t *parameters);

/* Returns a value of its own, so that the call is no tail call and this frame stays. */
int fake_ferry_pin(const uintptr_t *parameters)
{
    fake_cupti_call(CALL_cuMemHostRegister_v2, parameters, 0, 0);
    return 1;
}
