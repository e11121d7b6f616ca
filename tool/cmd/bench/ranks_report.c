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

void ranks_report_collective(ranks_report *self, const collective_spec *spec,
                             const collective_result *found)
{
    if (!self->prints)
        return;
    if (spec->op == OP_BARRIER) {
        self->barrier_seconds = found->seconds;
        if (!self->json)
            printf("\nbarrier: %.1f us\n", found->seconds * 1e6);
        return;
    }
    const char *name = collective_name(spec->op);
    size_t bytes = found->bytes;
    double rate = gbps(bytes, found->seconds);
    note_fault(self, found->wrong, name, bytes);
    double nccl = note_fault(self, found->nccl_wrong, "NCCL", bytes) ? 0 : found->nccl_seconds;

    json_t *row = row_json(bytes, found->seconds, found->rounds, found->wrong, spec->type);
    put_baseline(row, "nccl", bytes, nccl);
    json_put(&row, "op", json_string(name));
    json_put(&row, "ranks", json_integer(self->ranks->size));
    json_put(&row, "bus_gbps", json_real(rate * found->bus_factor));
    json_push(&self->collectives, row);
    if (self->json)
        return;

    char heading[sizeof self->heading];
    snprintf(heading, sizeof heading, "%s of %s over %d ranks, in GB/s", name,
             element_name(spec->type), self->ranks->size);
    print_heading(self, heading, "     size         us   algbw   busbw    /nccl");
    printf("%9s %10.1f %7.2f %7.2f", text_of_size(bytes).text, found->seconds * 1e6, rate,
           rate * found->bus_factor);
    print_ratio(nccl, found->seconds);
    puts(found->wrong ? "  WRONG BYTES" : "");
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
