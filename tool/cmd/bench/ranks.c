/* gpuferry bench under a launcher: its options, and the loop over calls and sizes. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "tool/bench/payload.h"
#include "tool/bench/ranks/nccl.h"
#include "tool/bench/tensor/tensor.h"
#include "tool/cmd/bench/ranks_report.h"
#include "tool/cmd/copy_options.h"
#include "tool/cmd/options.h"
#include "tool/cmd/rank_session.h"

enum { OP_MESSAGE = OP_COUNT, EVERY_OP = (1 << (OP_MESSAGE + 1)) - 1 };

#define DEFAULT_SECONDS 0.4

typedef struct ranks_settings {
    rank_group_spec rank_group;
    const char *from, *to, *input;
    size_list sizes;
    unsigned ops; /* a bit for each collective_op, and OP_MESSAGE's */
    ferry_type type;
    compression_choice compression;
    double seconds;
} ranks_settings;

static const char *op_name(unsigned op)
{
    return op == OP_MESSAGE ? "send" : collective_name(op);
}

static ferry_status option_ops(const char *text, void *field)
{
    for (;; text++) {
        size_t length = strcspn(text, ",");
        unsigned op = 0;
        while (op <= OP_MESSAGE &&
               (strlen(op_name(op)) != length || strncmp(text, op_name(op), length) != 0))
            op++;
        if (op > OP_MESSAGE)
            return fail(FERRY_INVALID,
                        "\"%.*s\" is none of send, broadcast, reduce, all-reduce, all-gather, "
                        "reduce-scatter, all-to-all and barrier",
                        (int)length, text);
        *(unsigned *)field |= 1U << op;
        text += length;
        if (!*text)
            return FERRY_OK;
    }
}

static ferry_status option_element(const char *text, void *field)
{
    for (ferry_type type = FERRY_TYPE_BF16; element_name(type); type++) {
        if (strcmp(text, element_name(type)) == 0) {
            *(ferry_type *)field = type;
            return FERRY_OK;
        }
    }
    return fail(FERRY_INVALID, "\"%s\" is none of bf16, fp16, fp32, fp64, int32 and int64", text);
}

#define FIELD(name) offsetof(ranks_settings, name)

static const option_spec options[] = {
    {"device", "LIST", DEVICE_OPTION_HELP, option_text, FIELD(rank_group.devices)},
    {"from", "DEVICE", "with --to, the same as --device FROM,TO", option_text, FIELD(from)},
    {"to", "DEVICE", "see --from", option_text, FIELD(to)},
    {"transport", "NAME", TRANSPORT_OPTION_HELP, option_transport, FIELD(rank_group.transport)},
    {"route", "NAME", "the same as --transport", option_transport, FIELD(rank_group.transport)},
    {"sizes", "LIST", "such as 4K,64M, or 4K..1G in steps of four times", option_sizes,
     FIELD(sizes)},
    {"ops", "LIST", "such as send,all-reduce (default: send and every collective)", option_ops,
     FIELD(ops)},
    {"dtype", "TYPE", "bf16, fp16, fp32 (default for collectives), fp64, int32 or int64",
     option_element, FIELD(type)},
    {"input", "FILE", "send this file's tensors or bytes; every rank reads it", option_text,
     FIELD(input)},
    {"compress", "WHEN", "auto, on or off (default: auto for send, off for collectives)",
     option_compress, FIELD(compression)},
    {"seconds", "TIME", "time to spend on each call and size", option_seconds, FIELD(seconds)},
};

static void choose_sizes(const rank_group *ranks, size_list *sizes)
{
    *sizes = (size_list){{4 * KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB}, 5};
    for (int rank = 0; rank < ranks->size; rank++)
        if (ranks->members[rank].kind != FERRY_DEVICE_GPU)
            sizes->count = 4;
}

static ferry_status make_payload(const ranks_settings *settings, ferry_type *type,
                                 unsigned char **payload)
{
    size_t largest = 0;
    for (size_t i = 0; i < settings->sizes.count; i++)
        largest = max_size(largest, settings->sizes.values[i]);
    input sample = {0};
    if (settings->input)
        TRY(tensor_read(settings->input, largest, type, &sample));
    ferry_status status = payload_create(largest, sample.bytes, sample.size, payload);
    free(sample.bytes);
    return status;
}

/*
 * Rank 0 exchanges messages with the first other rank on its node, and with the first on another
 * node.
 */
static bool is_partner(const rank_group *ranks, int rank)
{
    bool near = ranks->members[rank].node == ranks->members[0].node;
    for (int earlier = 1; earlier < rank; earlier++)
        if ((ranks->members[earlier].node == ranks->members[0].node) == near)
            return false;
    return true;
}

static ferry_status measure_pair(rank_group *ranks, const size_list *sizes, ping_pong_spec *spec,
                                 ranks_report *report)
{
    for (size_t i = 0; i < sizes->count; i++) {
        ping_pong_result found;
        spec->size = sizes->values[i];
        TRY(ping_pong_measure(ranks, spec, &found));
        ranks_report_message(report, spec, &found);
    }
    return FERRY_OK;
}

static ferry_status measure_messages(rank_group *ranks, const ranks_settings *settings,
                                     nccl_baseline *nccl, ranks_report *report)
{
    ping_pong_spec spec = {.type = settings->type,
                           .compression = settings->compression.mode,
                           .against_staged = ranks->members[0].api != FERRY_API_HOST,
                           .nccl = nccl,
                           .seconds = settings->seconds};
    unsigned char *payload;
    TRY(make_payload(settings, &spec.type, &payload));
    spec.payload = payload;
    ferry_status status = FERRY_OK;
    for (spec.ranks[1] = 1; spec.ranks[1] < ranks->size && status == FERRY_OK; spec.ranks[1]++)
        if (is_partner(ranks, spec.ranks[1]))
            status = measure_pair(ranks, &settings->sizes, &spec, report);
    free(payload);
    return status;
}

/*
 * Collectives carry small integers, which compress unrealistically well, so compression is off
 * unless asked for.
 */
static ferry_status measure_collective(rank_group *ranks, const ranks_settings *settings,
                                       collective_op op, nccl_baseline *nccl, ranks_report *report)
{
    compression_choice compression = settings->compression;
    collective_spec spec = {.op = op,
                            .type = settings->type ? settings->type : FERRY_TYPE_FP32,
                            .compression =
                                compression.given ? compression.mode : FERRY_COMPRESS_OFF,
                            .nccl = nccl,
                            .seconds = settings->seconds};
    for (size_t i = 0; i < (op == OP_BARRIER ? 1 : settings->sizes.count); i++) {
        collective_result found;
        spec.size = settings->sizes.values[i];
        TRY(collective_measure(ranks, &spec, &found));
        ranks_report_collective(report, &spec, &found);
    }
    return FERRY_OK;
}

static ferry_status measure_all(rank_group *ranks, const ranks_settings *settings,
                                nccl_baseline *nccl, ranks_report *report)
{
    TRY(nccl_open(nccl, ranks));
    if (!nccl->comm) {
        char note[sizeof nccl->why_absent + 32];
        snprintf(note, sizeof note, "NCCL is not timed: %s.", nccl->why_absent);
        ranks_report_note(report, note);
    }
    if (settings->ops & 1U << OP_MESSAGE)
        TRY(measure_messages(ranks, settings, nccl, report));
    for (collective_op op = 0; op < OP_COUNT; op++)
        if (settings->ops & 1U << op)
            TRY(measure_collective(ranks, settings, op, nccl, report));
    return FERRY_OK;
}

static ferry_status run_on_rank_group(rank_group *ranks, invocation *call)
{
    ranks_settings *settings = call->settings;
    if (settings->sizes.count == 0)
        choose_sizes(ranks, &settings->sizes);
    nccl_baseline nccl;
    ranks_report report;
    ranks_report_open(&report, ranks, call->json);
    ferry_status status = measure_all(ranks, settings, &nccl, &report);
    nccl_close(&nccl);
    if (report.found_fault)
        call->exit_code = EXIT_FAULT;
    return ranks_report_close(&report, status);
}

static ferry_status run(invocation *call)
{
    ranks_settings *settings = call->settings;
    rank_group_spec spec = settings->rank_group;
    if (!settings->from != !settings->to || (settings->from && spec.devices))
        return fail(FERRY_INVALID, "give --from and --to together, or --device alone");
    if (settings->input && strcmp(settings->input, "-") == 0)
        return fail(FERRY_INVALID, "every rank reads --input, so it must be a file");
    if (settings->type > FERRY_TYPE_FP32 && settings->input)
        return fail(FERRY_INVALID, "--input takes bf16, fp16 and fp32 tensors only");
    char both[128];
    if (settings->from) {
        snprintf(both, sizeof both, "%s,%s", settings->from, settings->to);
        spec.devices = both;
    }
    if (settings->ops == 0)
        settings->ops = EVERY_OP;
    if (settings->seconds == 0)
        settings->seconds = DEFAULT_SECONDS;
    return with_rank_group(call, &spec, run_on_rank_group);
}

const command ranks_bench_command = {
    .name = "bench",
    .summary = "Measure messages and collectives between the launcher's ranks",
    .options = options,
    .option_count = COUNT_OF(options),
    .settings_size = sizeof(ranks_settings),
    .run = run,
};
