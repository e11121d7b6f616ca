/* Requests, of copies and of calls on a communicator. */
#include "engine/request.h"
#include "api/arguments.h"
#include "base/clock.h"
#include "comm/call.h"

static bool is_call(const ferry_request *request)
{
    return request && (uintptr_t)request % _Alignof(handle) == 0 &&
           ((const handle *)request)->kind == HANDLE_CALL;
}

static ferry_status check_request(const ferry_request *request)
{
    return handle_check(request, is_call(request) ? HANDLE_CALL : HANDLE_REQUEST, "the request");
}

ferry_status ferry_request_wait(ferry_request *request, int64_t timeout_ms)
{
    TRY(check_request(request));
    if (is_call(request))
        return call_wait((call *)request, clock_deadline(timeout_ms));
    return transfer_wait(&request->transfer, clock_deadline(timeout_ms));
}

ferry_status ferry_request_test(ferry_request *request, bool *done)
{
    TRY(check_request(request));
    TRY(check_given(done, "the place for the answer"));
    return is_call(request) ? call_test((call *)request, done) : request_test(request, done);
}

ferry_status ferry_request_report(ferry_request *request, ferry_report *report)
{
    TRY(check_request(request));
    ferry_report known = is_call(request) ? call_report((call *)request) : request_report(request);
    return write_result(report, &known, sizeof known, "ferry_report");
}

void ferry_request_release(ferry_request *request)
{
    if (!request || check_request(request) != FERRY_OK)
        return;
    bool of_a_call = is_call(request);
    ((handle *)request)->kind = 0;
    if (of_a_call)
        call_drop((call *)request);
    else
        request_drop(request);
}
