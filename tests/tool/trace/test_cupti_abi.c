/* The tracer's own declarations of CUPTI agree with the toolkit's. */
#include <cupti.h>

#include "preload/cupti/cupti.h"
#include "support/test.h"

#define SAME_FIELD(ours, our_field, theirs, their_field)                         \
    (assert_int_equal(offsetof(ours, our_field), offsetof(theirs, their_field)), \
     assert_int_equal(sizeof(((ours *)0)->our_field), sizeof(((theirs *)0)->their_field)))

#define SAME_SPAN(ours, theirs)                                                              \
    (SAME_FIELD(ours, head.kind, theirs, kind), SAME_FIELD(ours, head.start, theirs, start), \
     SAME_FIELD(ours, head.end, theirs, end), SAME_FIELD(ours, device, theirs, deviceId),    \
     SAME_FIELD(ours, stream, theirs, streamId),                                             \
     SAME_FIELD(ours, correlation, theirs, correlationId))

#define SAME_COPY(ours, theirs)                                                   \
    (SAME_SPAN(ours, theirs), SAME_FIELD(ours, head.copy_kind, theirs, copyKind), \
     SAME_FIELD(ours, head.src_kind, theirs, srcKind),                            \
     SAME_FIELD(ours, head.dst_kind, theirs, dstKind),                            \
     SAME_FIELD(ours, head.flags, theirs, flags), SAME_FIELD(ours, head.bytes, theirs, bytes))

#define SAME_PEER_COPY(theirs)                                                                     \
    (SAME_COPY(pti_peer_copy, theirs), SAME_FIELD(pti_peer_copy, src_device, theirs, srcDeviceId), \
     SAME_FIELD(pti_peer_copy, dst_device, theirs, dstDeviceId))

#define SAME_KERNEL(theirs) \
    (SAME_SPAN(pti_kernel, theirs), SAME_FIELD(pti_kernel, name, theirs, name))

#define SAME_MEMSET(theirs) \
    (SAME_SPAN(pti_copy, theirs), SAME_FIELD(pti_copy, head.bytes, theirs, bytes))

#define PARAMETER_AT(call, field, index) \
    assert_int_equal(offsetof(call##_params, field), (index) * sizeof(uintptr_t))

TEST(constants_agree)
{
#define SAME_CONSTANT(name, value) assert_int_equal(PTI_##name, CUPTI_##name);
#define SAME_CALL(name, id, handler) assert_int_equal(id, CUPTI_DRIVER_TRACE_CBID_##name);
    CUPTI_CONSTANTS(SAME_CONSTANT)
    WATCHED_CALLS(SAME_CALL)
}

TEST(records_agree_from_cuda_11_on)
{
    SAME_COPY(pti_copy, CUpti_ActivityMemcpy4);
    SAME_COPY(pti_copy, CUpti_ActivityMemcpy5);
    SAME_COPY(pti_copy, CUpti_ActivityMemcpy6);
    SAME_PEER_COPY(CUpti_ActivityMemcpyPtoP2);
    SAME_PEER_COPY(CUpti_ActivityMemcpyPtoP3);
    SAME_PEER_COPY(CUpti_ActivityMemcpyPtoP4);
    SAME_MEMSET(CUpti_ActivityMemset2);
    SAME_MEMSET(CUpti_ActivityMemset3);
    SAME_MEMSET(CUpti_ActivityMemset4);
    SAME_KERNEL(CUpti_ActivityKernel5);
    SAME_KERNEL(CUpti_ActivityKernel6);
    SAME_KERNEL(CUpti_ActivityKernel7);
    SAME_KERNEL(CUpti_ActivityKernel8);
    SAME_KERNEL(CUpti_ActivityKernel9);
    SAME_KERNEL(CUpti_ActivityKernel10);
}

TEST(callbacks_agree)
{
    SAME_FIELD(pti_call, site, CUpti_CallbackData, callbackSite);
    SAME_FIELD(pti_call, function, CUpti_CallbackData, functionName);
    SAME_FIELD(pti_call, parameters, CUpti_CallbackData, functionParams);
    SAME_FIELD(pti_call, result, CUpti_CallbackData, functionReturnValue);
    SAME_FIELD(pti_call, context, CUpti_CallbackData, context);
    SAME_FIELD(pti_call, scratch, CUpti_CallbackData, correlationData);
    SAME_FIELD(pti_call, correlation, CUpti_CallbackData, correlationId);
    PARAMETER_AT(cuMemcpyAsync, dst, 0);
    PARAMETER_AT(cuMemcpyAsync, src, 1);
    PARAMETER_AT(cuMemcpyHtoDAsync_v2, srcHost, 1);
    PARAMETER_AT(cuMemcpyHtoDAsync_v2, ByteCount, 2);
    PARAMETER_AT(cuMemcpyDtoH_v2, dstHost, 0);
    PARAMETER_AT(cuMemcpyDtoH_v2, ByteCount, 2);
    PARAMETER_AT(cuMemHostAlloc, bytesize, 1);
    PARAMETER_AT(cuMemAllocHost_v2, bytesize, 1);
    PARAMETER_AT(cuMemHostRegister_v2, bytesize, 1);
    PARAMETER_AT(cuCtxEnablePeerAccess, peerContext, 0);
    PARAMETER_AT(cuEventRecord, hStream, 1);
    PARAMETER_AT(cuEventRecordWithFlags, hStream, 1);
    PARAMETER_AT(cuStreamWaitEvent, hEvent, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(constants_agree),
                                       cmocka_unit_test(records_agree_from_cuda_11_on),
                                       cmocka_unit_test(callbacks_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
