#include "engine/summary.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/route_name.h"

typedef struct row {
    const device *dst, *src;
    ferry_route route;
    uint64_t copies, bytes;
    double seconds;
    struct row *next;
} row;

struct summary {
    pthread_mutex_t lock;
    row *rows; /* in the order of their first copies */
};

ferry_status summary_create(summary **out)
{
    summary *totals = calloc(1, sizeof *totals);
    if (!totals)
        return fail(FERRY_NO_MEMORY, "no memory for the summary");
    pthread_mutex_init(&totals->lock, NULL);
    *out = totals;
    return FERRY_OK;
}

void summary_destroy(summary *totals)
{
    if (!totals)
        return;
    for (row *each = totals->rows, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    pthread_mutex_destroy(&totals->lock);
    free(totals);
}

void summary_add(summary *totals, const device *dst, const device *src, const ferry_report *copy)
{
    pthread_mutex_lock(&totals->lock);
    row **at = &totals->rows;
    while (*at && ((*at)->dst != dst || (*at)->src != src || (*at)->route != copy->route))
        at = &(*at)->next;
    if (!*at)
        *at = calloc(1, sizeof **at);
    row *r = *at;
    if (r)
        *r = (row){dst,
                   src,
                   copy->route,
                   r->copies + 1,
                   r->bytes + copy->bytes,
                   r->seconds + copy->seconds,
                   r->next};
    pthread_mutex_unlock(&totals->lock);
}

void summary_print(summary *totals)
{
    pthread_mutex_lock(&totals->lock);
    if (!totals->rows)
        log_line(LOG_SUMMARY, LOG_SUMMARY, "no copies");
    for (const row *r = totals->rows; r; r = r->next)
        log_line(LOG_SUMMARY, LOG_SUMMARY,
                 "%s -> %s  %s  %" PRIu64 " %s  %" PRIu64 " bytes  %.6f s  %.2f GB/s", r->src->name,
                 r->dst->name, route_name(r->route), r->copies, r->copies == 1 ? "copy" : "copies",
                 r->bytes, r->seconds, (double)r->bytes / r->seconds / 1e9);
    pthread_mutex_unlock(&totals->lock);
}
