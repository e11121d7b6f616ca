#include "tool/cmd/bench/load.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/cmd/bench/job.h"
#include "tool/report/terminal.h"

/* A transfer has a source, a destination and the checker's copy; half the memory stays free. */
enum { MEMORY_PER_BYTE = 6 };

static const struct {
    const char *pattern;
    const char *description;
} kinds[KIND_COUNT] = {
    [KIND_BIDIR] = {"bidir", "both directions of a pair at once"},
    [KIND_RING] = {"ring", "each device sends to the next"},
    [KIND_ALL_TO_ALL] = {"all-to-all", "each device sends to every other"},
    [KIND_TO_HOST] = {"host", "each device sends to the host"},
    [KIND_FROM_HOST] = {"host", "the host sends to each device"},
    [KIND_HOST_BOTH_WAYS] = {"host", "each device sends to the host and receives from it"},
};

const char *load_pattern_name(load_kind kind)
{
    return kinds[kind].pattern;
}

const char *load_description(load_kind kind)
{
    return kinds[kind].description;
}

static bool word_is(const char *word, size_t length, const char *name)
{
    return strlen(name) == length && strncmp(word, name, length) == 0;
}

ferry_status option_patterns(const char *text, void *field)
{
    do {
        size_t length = strcspn(text, ",");
        uint32_t named = 0;
        for (int kind = 0; kind < KIND_COUNT; kind++)
            if (word_is(text, length, kinds[kind].pattern) || word_is(text, length, "all"))
                named |= 1U << kind;
        if (!named)
            return fail(FERRY_INVALID, "\"%.*s\" is not bidir, ring, all-to-all, host or all",
                        (int)length, text);
        *(uint32_t *)field |= named;
        text += length;
    } while (*text++);
    return FERRY_OK;
}

/* The devices that take part. */
typedef struct party {
    bench_job *job;
    station **members;
    size_t count;
} party;

static bool same_card(const station *a, const station *b)
{
    return *a->info.pci && strcmp(a->info.pci, b->info.pci) == 0;
}

static bool has_card(const party *self, const station *candidate)
{
    for (size_t i = 0; i < self->count; i++)
        if (same_card(self->members[i], candidate))
            return true;
    return false;
}

/* The devices named; or else each GPU once, under its first API; or else the CPU devices. */
static ferry_status party_open(party *self, bench_job *job)
{
    *self = (party){.job = job, .members = calloc(job->station_count, sizeof(station *))};
    if (!self->members)
        return fail(FERRY_NO_MEMORY, "no memory for devices");
    for (int any = job->settings->from != NULL; any <= 1 && self->count == 0; any++) {
        for (station *each = job->stations; each < job->stations + job->station_count; each++) {
            bool new_gpu = each->info.kind == FERRY_DEVICE_GPU && !has_card(self, each);
            if (!station_is_host(each) && (any || new_gpu))
                self->members[self->count++] = each;
        }
    }
    job->loads.member_count = self->count;
    job->loads.one_card =
        self->count == 1 || (self->count == 2 && same_card(self->members[0], self->members[1]));
    if (self->count == 0)
        return fail(FERRY_INVALID, "--pattern needs a device other than the host");
    ferry_device *host;
    TRY(from_library(ferry_device_find(job->stations->context, "host", &host)));
    return station_open(&job->host, job->stations->context, host);
}

/* A route that is forced between devices need not exist to the host. */
static void add_flow(const party *self, pattern_group *group, station *from, station *to)
{
    const bench_settings *settings = self->job->settings;
    ferry_copy_options options = {.size = sizeof options, .chunk_size = settings->chunk};
    if (!station_is_host(from) && !station_is_host(to))
        options.route = settings->route.route;
    if (from == to && !settings->route.given)
        options.avoid_routes = FERRY_ROUTE_BIT(FERRY_ROUTE_LOCAL);
    group->flows[group->count++] = (pattern_flow){.from = from, .to = to, .options = options};
}

/* One device stands in for two, so that there still is a second transfer to contend with. */
static void list_flows(party *self, load_kind kind, station **members, size_t count,
                       pattern_group *group)
{
    size_t places = kind < KIND_TO_HOST ? max_size(count, 2) : count;
    for (size_t i = 0; i < places; i++) {
        station *each = members[i % count];
        size_t reach = kind == KIND_ALL_TO_ALL ? places - 1 : 1;
        for (size_t step = 1; kind < KIND_TO_HOST && step <= reach; step++)
            add_flow(self, group, each, members[(i + step) % count]);
        if (kind == KIND_TO_HOST || kind == KIND_HOST_BOTH_WAYS)
            add_flow(self, group, each, &self->job->host);
        if (kind == KIND_FROM_HOST || kind == KIND_HOST_BOTH_WAYS)
            add_flow(self, group, &self->job->host, each);
    }
}

/* The largest transfers for which every device, and the host, has room. */
static size_t size_limit(const pattern_group *group)
{
    size_t limit = SIZE_MAX;
    for (size_t i = 0; i < 2 * group->count; i++) {
        const station *end = i % 2 ? group->flows[i / 2].to : group->flows[i / 2].from;
        size_t sent = 0;
        size_t received = 0;
        for (size_t other = 0; other < group->count; other++) {
            sent += group->flows[other].from == end;
            received += group->flows[other].to == end;
        }
        size_t share = MEMORY_PER_BYTE * max_size(max_size(sent, received), 1);
        if (end->info.memory_bytes)
            limit = min_size(limit, end->info.memory_bytes / share);
    }
    return limit;
}

static ferry_status measure_load(party *self, load_kind kind, station **members, size_t count,
                                 size_t size)
{
    bench_job *job = self->job;
    load *rows = reallocarray(job->loads.rows, job->loads.count + 1, sizeof *rows);
    if (!rows)
        return fail(FERRY_NO_MEMORY, "no host memory for results");
    job->loads.rows = rows;
    load *row = &rows[job->loads.count++];
    *row = (load){kind, {.flows = calloc(count * (count + 1), sizeof(pattern_flow)), .size = size}};
    if (!row->group.flows)
        return fail(FERRY_NO_MEMORY, "no host memory for results");
    list_flows(self, kind, members, count, &row->group);

    size_t limit = size_limit(&row->group);
    while (!job->settings->sizes.count && row->group.size > max_size(limit, 1))
        row->group.size /= 2;
    if (row->group.size > limit)
        return fail(FERRY_NO_MEMORY, "%s is too large: memory allows %s transfers of at most %s",
                    text_of_size(size).text, kinds[kind].pattern, text_of_size(limit).text);
    return pattern_measure(&row->group, job->payload, job->seconds);
}

static ferry_status measure_kind(party *self, load_kind kind, size_t size)
{
    if (kind != KIND_BIDIR || self->count == 1)
        return measure_load(self, kind, self->members, self->count, size);
    for (size_t a = 0; a < self->count; a++)
        for (size_t b = a + 1; b < self->count; b++)
            TRY(measure_load(self, kind, (station *[]){self->members[a], self->members[b]}, 2,
                             size));
    return FERRY_OK;
}

ferry_status loads_measure(bench_job *job)
{
    party self;
    ferry_status status = party_open(&self, job);
    size_t total = KIND_COUNT * job->sizes.count;
    for (size_t i = 0; i < total && status == FERRY_OK; i++) {
        load_kind kind = (load_kind)(i / job->sizes.count);
        if (!(job->settings->patterns & 1U << kind))
            continue;
        progress_show(i, total, kinds[kind].description);
        status = measure_kind(&self, kind, job->sizes.values[i % job->sizes.count]);
        progress_clear();
    }
    free(self.members);
    return status;
}

void loads_free(load_list *loads)
{
    for (size_t i = 0; i < loads->count; i++)
        free(loads->rows[i].group.flows);
    free(loads->rows);
}
