#include "engine/report.h"

#include "base/clock.h"
#include "engine/summary.h"

ferry_report report_at_start(const transfer *t)
{
    return (ferry_report){.bytes = t->desc.size,
                          .route = protocol_route(t->chosen.protocol),
                          .compressed = plan_traits(&t->chosen)->compresses};
}

void report_at_end(ferry_context *context, const transfer *t, int64_t started_at,
                   ferry_report *report)
{
    report->seconds = (double)(clock_ns() - started_at) / NS_PER_S;
    report->wire_bytes = t->desc.size - t->saved_bytes;
    report->chunk_size = t->chunk_size;
    report->route = protocol_route(t->chosen.protocol);
    report->compressed = plan_traits(&t->chosen)->compresses;
    if (t->status != FERRY_OK)
        log_line(context->engine->config.log, LOG_SUMMARY, "%s", t->message);
    else if (context->summary && t->desc.size > 0)
        summary_add(context->summary, t->desc.dst->endpoint->device, t->desc.src->endpoint->device,
                    report);
}
