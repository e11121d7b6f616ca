#include "tool/cmd/bench/ranks_report.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "tool/cmd/rank_session.h"
#include "tool/report/terminal.h"

const char *element_name(ferry_type type)
{
    static const char *const names[] = {"bytes", "bf16", "fp16", "fp32", "fp64", "int32", "int64"};
    return (size_t)type < COUNT_OF(names) ? names[type] : NULL;
}

static double gbps(size_t bytes, double seconds)
{
    return (double)bytes / seconds / 1e9;
}

void ranks_report_open(ranks_report *self, const rank_group *ranks, bool json)
{
    *self = (ranks_report){.ranks = ranks,
                           .prints = ranks->rank == 0,
                           .json = json,
                           .notes = json_array(),
                           .results = json_array(),
                           .collectives = json_array()};
    if (self->prints && !json)
        rank_group_print(ranks);
    if (rank_group_caveat(ranks))
        json_push(&self->notes, json_string(rank_group_caveat(ranks)));
}

void ranks_report_note(ranks_report *self, const char *sentence)
{
    json_push(&self->notes, json_untrusted(sentence));
    if (self->prints && !self->json)
        puts(terminal_safe(sentence).text);
}

/* Gives `wrong` back. */
static bool note_fault(ranks_report *self, bool wrong, const char *what, size_t bytes)
{
    char sentence[128];
    snprintf(sentence, sizeof sentence, "%s delivered wrong bytes at %s", what,
             text_of_size(bytes).text);
    if (wrong)
        terminal_complain(sentence);
    self->found_fault |= wrong;
    return wrong;
}

static void print_heading(ranks_report *self, const char *heading, const char *columns)
{
    if (strcmp(self->heading, heading) != 0)
        printf("\n%s\n%s\n", heading, columns);
    snprintf(self->heading, sizeof self->heading, "%s", heading);
}

static void print_ratio(double theirs, double ours)
{
    if (theirs > 0)
        printf(" %8.3f", theirs / ours);
    else
        printf(" %8s", "-");
}

static json_t *row_json(size_t bytes, double seconds, size_t rounds, bool wrong, ferry_type type)
{
    return json_pack("{sI ss sf sf sb sI s{} s{}}", "bytes", (json_int_t)bytes, "dtype",
                     element_name(type), "gbps", gbps(bytes, seconds), "us", seconds * 1e6,
                     "verified", !wrong, "rounds", (json_int_t)rounds, "baselines", "baselines_us");
}

static void put_baseline(json_t *row, const char *name, size_t bytes, double seconds)
{
    if (seconds <= 0)
        return;
    json_object_set_new(json_object_get(row, "baselines"), name, json_real(gbps(bytes, seconds)));
    json_object_set_new(json_object_get(row, "baselines_us"), name, json_real(seconds * 1e6));
}

void ranks_report_message(ranks_report *self, const ping_pong_spec *spec,
                          const ping_pong_result *found)
{
    if (!self->prints)
        return;
    const member *src = &self->ranks->members[spec->ranks[0]];
    const member *dst = &self->ranks->members[spec->ranks[1]];
    const ferry_peer_info *link = &found->links[1];
    const char *transport = ferry_transport_name(link->transport);
    size_t bytes = spec->size;
    bool wrong = note_fault(self, found->wrong_at[0] || found->wrong_at[1], transport, bytes);
    double staged =
        note_fault(self, found->staged_wrong, "staged", bytes) ? 0 : found->staged_seconds;
    double nccl = note_fault(self, found->nccl_wrong, "NCCL", bytes) ? 0 : found->nccl_seconds;

    json_t *row = row_json(bytes, found->seconds, found->rounds, wrong, spec->type);
    put_baseline(row, "staged", bytes, staged);
    put_baseline(row, "nccl", bytes, nccl);
    json_put(&row, "src", json_string(src->name));
    json_put(&row, "dst", json_string(dst->name));
    json_put(&row, "src_rank", json_integer(spec->ranks[0]));
    json_put(&row, "dst_rank", json_integer(spec->ranks[1]));
    json_put(&row, "wire_bytes", json_integer((json_int_t)found->wire_bytes));
    json_put(&row, "route", json_string(transport));
    json_put(&row, "reason", json_untrusted(link->reason));
    json_put(&row, "over_tcp", json_boolean(link->over_tcp));
    json_put(&row, "same_card", json_boolean(members_share_card(src, dst)));
    json_push(&self->results, row);
    if (self->json)
        return;

    char heading[sizeof self->heading];
    snprintf(heading, sizeof heading,
             "rank %d <-> rank %d, a round trip halved (/x: our rate over baseline x's)",
             spec->ranks[0], spec->ranks[1]);
    print_heading(self, heading,
                  "     size       wire         us    GB/s  /staged    /nccl  transport");
    printf("%9s %10s %10.1f %7.2f", text_of_size(bytes).text, text_of_size(found->wire_bytes).text,
           found->seconds * 1e6, gbps(bytes, found->seconds));
    print_ratio(staged, found->seconds);
    print_ratio(nccl, found->seconds);
    printf("  %s%s (%s)%s\n", transport, link->over_tcp ? " over TCP" : "",
           terminal_safe(link->reason).text, wrong ? "  WRONG BYTES" : "");
    fflush(stdout);
}

/* 0 if NCCL was not timed, or delivered wrong bytes. */
static double nccl_seconds(const collective_result *found, run_mode mode)
{
    return found->nccl[mode].wrong ? 0 : found->nccl[mode].seconds;
}

static json_t *real_or_null(bool known, double value)
{
    return known ? json_real(value) : json_null();
}

static json_t *timing_json(const collective_result *found, run_mode mode)
{
    const collective_timing *ours = &found->ours[mode];
    bool timed = ours->seconds > 0;
    double nccl = nccl_seconds(found, mode);
    double rate = timed ? gbps(found->bytes, ours->seconds) : 0;
    json_t *row = json_pack(
        "{so so so so sb s{} s{}}", "us", real_or_null(timed, ours->seconds * 1e6), "gbps",
        real_or_null(timed, rate), "bus_gbps", real_or_null(timed, rate * found->bus_factor),
        "nccl_ratio", real_or_null(timed && nccl > 0, timed ? nccl / ours->seconds : 0), "verified",
        !ours->wrong, "baselines", "baselines_us");
    put_baseline(row, "nccl", found->bytes, nccl);
    if (mode == MODE_EAGER)
        json_put(&row, "return_us", real_or_null(timed, ours->return_seconds * 1e6));
    return row;
}

/* The blocking call's figures are the row's own, and each enqueued mode is an object in it. */
static json_t *collective_json(const ranks_report *self, const collective_spec *spec,
                               const collective_result *found, bool wrong)
{
    json_t *row = timing_json(found, MODE_BLOCKING);
    json_put(&row, "op", json_string(collective_name(spec->op)));
    json_put(&row, "ranks", json_integer(self->ranks->size));
    json_put(&row, "bytes", json_integer((json_int_t)found->bytes));
    json_put(&row, "dtype", json_string(element_name(spec->data.type)));
    json_put(&row, "rounds", json_integer((json_int_t)found->rounds));
    json_put(&row, "verified", json_boolean(!wrong));
    for (run_mode mode = MODE_EAGER; mode < MODE_COUNT; mode++)
        json_put(&row, run_mode_name(mode),
                 found->ours[mode].seconds > 0 || found->nccl[mode].seconds > 0
                     ? timing_json(found, mode)
                     : json_null());
    json_put(&row, "plan",
             found->plan.size && spec->op == OP_ALL_REDUCE ? collective_plan_json(&found->plan)
                                                           : json_null());
    return row;
}

static void print_microseconds(double seconds)
{
    if (seconds > 0)
        printf(" %10.1f", seconds * 1e6);
    else
        printf(" %10s", "-");
}

static void print_timing(const collective_spec *spec, const collective_result *found, run_mode mode)
{
    const collective_timing *ours = &found->ours[mode];
    double nccl = nccl_seconds(found, mode);
    printf("%9s  %-8s", text_of_size(found->bytes).text, run_mode_name(mode));
    print_microseconds(ours->seconds);
    if (ours->seconds > 0)
        printf(" %7.2f %7.2f", gbps(found->bytes, ours->seconds),
               gbps(found->bytes, ours->seconds) * found->bus_factor);
    else
        printf(" %7s %7s", "-", "-");
    print_microseconds(nccl);
    print_ratio(ours->seconds > 0 ? nccl : 0, ours->seconds);
    print_microseconds(mode == MODE_EAGER ? ours->return_seconds : 0);
    if (mode != MODE_BLOCKING && found->plan.enqueues && spec->op == OP_ALL_REDUCE)
        printf("  %s", collective_plan_text(&found->plan).text);
    puts(ours->wrong ? "  WRONG BYTES" : "");
}

static void note_host_driven(ranks_report *self, const ferry_collective_plan *plan)
{
    char sentence[sizeof plan->reason + 64];
    snprintf(sentence, sizeof sentence, "Only blocking calls are timed: %s.", plan->reason);
    ranks_report_note(self, sentence);
    self->noted_host_driven = true;
}

void ranks_report_collective(ranks_report *self, const collective_spec *spec,
                             const collective_result *found)
{
    if (!self->prints)
        return;
    if (spec->op == OP_BARRIER) {
        self->barrier_seconds = found->ours[MODE_BLOCKING].seconds;
        if (!self->json)
            printf("\nbarrier: %.1f us\n", self->barrier_seconds * 1e6);
        return;
    }
    if (found->plan.size && !found->plan.enqueues && !self->noted_host_driven)
        note_host_driven(self, &found->plan);
    const char *name = collective_name(spec->op);
    bool wrong = false;
    bool nccl_wrong = false;
    for (run_mode mode = 0; mode < MODE_COUNT; mode++) {
        wrong |= found->ours[mode].wrong;
        nccl_wrong |= found->nccl[mode].wrong;
    }
    note_fault(self, wrong, name, found->bytes);
    note_fault(self, nccl_wrong, "NCCL", found->bytes);
    json_push(&self->collectives, collective_json(self, spec, found, wrong));
    if (self->json)
        return;

    char heading[sizeof self->heading];
    snprintf(heading, sizeof heading,
             "%s of %s over %d ranks, in GB/s (/nccl: our rate over NCCL's)", name,
             element_name(spec->data.type), self->ranks->size);
    print_heading(self, heading,
                  "     size  mode             us   algbw   busbw    nccl us    /nccl  return us");
    for (run_mode mode = 0; mode < MODE_COUNT; mode++)
        if (found->ours[mode].seconds > 0 || found->nccl[mode].seconds > 0)
            print_timing(spec, found, mode);
    fflush(stdout);
}

ferry_status ranks_report_close(ranks_report *self, ferry_status status)
{
    if (status == FERRY_OK && self->prints && self->json)
        status = json_print(json_pack(
            "{so sO sO sO so}", "ranks", rank_group_json(self->ranks), "notes", self->notes,
            "results", self->results, "collectives", self->collectives, "barrier_us",
            self->barrier_seconds > 0 ? json_real(self->barrier_seconds * 1e6) : json_null()));
    else if (status == FERRY_OK && self->prints)
        puts(self->found_fault ? "\nFAULTS WERE FOUND."
                               : "\nEvery checked result arrived byte for byte.");
    json_decref(self->notes);
    json_decref(self->results);
    json_decref(self->collectives);
    return status;
}
