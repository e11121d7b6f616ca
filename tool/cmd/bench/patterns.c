#include "tool/cmd/bench/patterns.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/util.h"
#include "tool/bench/library.h"
#include "tool/cmd/bench/run.h"
#include "tool/report/terminal.h"

/* A transfer has a source, a destination and the checker's copy; half the memory stays free. */
enum { MEMORY_PER_BYTE = 6 };

static const struct {
    const char *pattern;
    const char *description;
} kinds[PATTERN_COUNT] = {
    [PATTERN_BIDIR] = {"bidir", "both directions of a pair at once"},
    [PATTERN_RING] = {"ring", "each device sends to the next"},
    [PATTERN_ALL_TO_ALL] = {"all-to-all", "each device sends to every other"},
    [PATTERN_TO_HOST] = {"host", "each device sends to the host"},
    [PATTERN_FROM_HOST] = {"host", "the host sends to each device"},
    [PATTERN_HOST_BOTH_WAYS] = {"host", "each device sends to the host and receives from it"},
};

const char *pattern_name(pattern_kind kind)
{
    return kinds[kind].pattern;
}

const char *pattern_description(pattern_kind kind)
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
        for (int kind = 0; kind < PATTERN_COUNT; kind++)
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
typedef struct participants {
    bench_run *bench;
    bench_device **members;
    size_t count;
} participants;

static bool same_card(const bench_device *a, const bench_device *b)
{
    return *a->info.pci && strcmp(a->info.pci, b->info.pci) == 0;
}

static bool has_card(const participants *self, const bench_device *candidate)
{
    for (size_t i = 0; i < self->count; i++)
        if (same_card(self->members[i], candidate))
            return true;
    return false;
}

/* The devices named; or else each GPU once, under its first API; or else the CPU devices. */
static ferry_status participants_open(participants *self, bench_run *bench)
{
    *self = (participants){.bench = bench,
                           .members = calloc(bench->device_count, sizeof(bench_device *))};
    if (!self->members)
        return fail(FERRY_NO_MEMORY, "no memory for devices");
    for (int any = bench->settings->from != NULL; any <= 1 && self->count == 0; any++) {
        for (bench_device *each = bench->devices; each < bench->devices + bench->device_count;
             each++) {
            bool new_gpu = each->info.kind == FERRY_DEVICE_GPU && !has_card(self, each);
            if (!bench_device_is_host(each) && (any || new_gpu))
                self->members[self->count++] = each;
        }
    }
    bench->patterns.member_count = self->count;
    bench->patterns.one_card =
        self->count == 1 || (self->count == 2 && same_card(self->members[0], self->members[1]));
    if (self->count == 0)
        return fail(FERRY_INVALID, "--pattern needs a device other than the host");
    ferry_device *host;
    TRY(from_library(ferry_device_find(bench->devices->context, "host", &host)));
    return bench_device_open(&bench->host, bench->devices->context, host);
}

/* A route that is forced between devices need not exist to the host. */
static void add_flow(const participants *self, pattern_group *group, bench_device *from,
                     bench_device *to)
{
    const bench_settings *settings = self->bench->settings;
    ferry_copy_options options = {.size = sizeof options, .chunk_size = settings->chunk};
    if (!bench_device_is_host(from) && !bench_device_is_host(to))
        options.route = settings->route.route;
    if (from == to && !settings->route.given)
        options.avoid_routes = FERRY_ROUTE_BIT(FERRY_ROUTE_LOCAL);
    group->flows[group->count++] = (pattern_flow){.from = from, .to = to, .options = options};
}

/* One device stands in for two, so that there still is a second transfer to contend with. */
static void list_flows(participants *self, pattern_kind kind, bench_device **members, size_t count,
                       pattern_group *group)
{
    size_t places = kind < PATTERN_TO_HOST ? max_size(count, 2) : count;
    for (size_t i = 0; i < places; i++) {
        bench_device *each = members[i % count];
        size_t reach = kind == PATTERN_ALL_TO_ALL ? places - 1 : 1;
        for (size_t step = 1; kind < PATTERN_TO_HOST && step <= reach; step++)
            add_flow(self, group, each, members[(i + step) % count]);
        if (kind == PATTERN_TO_HOST || kind == PATTERN_HOST_BOTH_WAYS)
            add_flow(self, group, each, &self->bench->host);
        if (kind == PATTERN_FROM_HOST || kind == PATTERN_HOST_BOTH_WAYS)
            add_flow(self, group, &self->bench->host, each);
    }
}

/* The largest transfers for which every device, and the host, has room. */
static size_t size_limit(const pattern_group *group)
{
    size_t limit = SIZE_MAX;
    for (size_t i = 0; i < 2 * group->count; i++) {
        const bench_device *end = i % 2 ? group->flows[i / 2].to : group->flows[i / 2].from;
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

static ferry_status measure_pattern(participants *self, pattern_kind kind, bench_device **members,
                                    size_t count, size_t size)
{
    bench_run *bench = self->bench;
    pattern_list *list = &bench->patterns;
    if (!array_reserve(&list->rows, &list->capacity, list->count + 1, sizeof *list->rows))
        return fail(FERRY_NO_MEMORY, "no host memory for results");
    pattern_result *row = &list->rows[list->count++];
    *row = (pattern_result){
        kind, {.flows = calloc(count * (count + 1), sizeof(pattern_flow)), .size = size}};
    if (!row->group.flows)
        return fail(FERRY_NO_MEMORY, "no host memory for results");
    list_flows(self, kind, members, count, &row->group);

    size_t limit = size_limit(&row->group);
    while (!bench->settings->sizes.count && row->group.size > max_size(limit, 1))
        row->group.size /= 2;
    if (row->group.size > limit)
        return fail(FERRY_NO_MEMORY, "%s is too large: memory allows %s transfers of at most %s",
                    text_of_size(size).text, kinds[kind].pattern, text_of_size(limit).text);
    return pattern_measure(&row->group, bench->payload, bench->seconds);
}

static ferry_status measure_kind(participants *self, pattern_kind kind, size_t size)
{
    if (kind != PATTERN_BIDIR || self->count == 1)
        return measure_pattern(self, kind, self->members, self->count, size);
    for (size_t a = 0; a < self->count; a++)
        for (size_t b = a + 1; b < self->count; b++)
            TRY(measure_pattern(self, kind, (bench_device *[]){self->members[a], self->members[b]},
                                2, size));
    return FERRY_OK;
}

ferry_status patterns_measure(bench_run *bench)
{
    participants self;
    ferry_status status = participants_open(&self, bench);
    size_t total = PATTERN_COUNT * bench->sizes.count;
    for (size_t i = 0; i < total && status == FERRY_OK; i++) {
        pattern_kind kind = (pattern_kind)(i / bench->sizes.count);
        if (!(bench->settings->patterns & 1U << kind))
            continue;
        progress_show(i, total, kinds[kind].description);
        status = measure_kind(&self, kind, bench->sizes.values[i % bench->sizes.count]);
        progress_clear();
    }
    free(self.members);
    return status;
}

void patterns_free(pattern_list *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        free(patterns->rows[i].group.flows);
    free(patterns->rows);
}
