/* gpuferry bench between ranks: its options, and the loop over calls and sizes. */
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
/* Collectives repeat this much of the input. Compression looks at far shorter stretches. */
#define MAX_SAMPLE (64 * MIB)

typedef enum library_choice { LIBRARY_BOTH, LIBRARY_OURS, LIBRARY_NCCL } library_choice;

typedef struct ranks_settings {
    rank_group_spec rank_group;
    const char *from, *to, *input;
    size_list sizes;
    unsigned ops;   /* a bit for each collective_op, and OP_MESSAGE's */
    unsigned modes; /* a bit for each run_mode */
    library_choice library;
    ferry_type type;
    compression_choice compression;
    double seconds;
} ranks_settings;

static const char *op_name(unsigned op)
{
    return op == OP_MESSAGE ? "send" : collective_name(op);
}

static const char *mode_name(unsigned mode)
{
    return run_mode_name(mode);
}

/* Sets a bit for each of the names in `text`. `known` lists them for the user. */
static ferry_status read_names(const char *text, const char *(*name)(unsigned), unsigned count,
                               const char *known, unsigned *bits)
{
    for (;; text++) {
        size_t length = strcspn(text, ",");
        unsigned bit = 0;
        while (bit < count &&
               (strlen(name(bit)) != length || strncmp(text, name(bit), length) != 0))
            bit++;
        if (bit == count)
            return fail(FERRY_INVALID, "\"%.*s\" is none of %s", (int)length, text, known);
        *bits |= 1U << bit;
        text += length;
        if (!*text)
            return FERRY_OK;
    }
}

static ferry_status option_ops(const char *text, void *field)
{
    return read_names(
        text, op_name, OP_MESSAGE + 1,
        "send, broadcast, reduce, all-reduce, all-gather, reduce-scatter, all-to-all and barrier",
        field);
}

static ferry_status option_modes(const char *text, void *field)
{
    return read_names(text, mode_name, MODE_COUNT, "blocking, eager and graph", field);
}

static ferry_status option_library(const char *text, void *field)
{
    static const char *const names[] = {"both", "gpuferry", "nccl"};
    for (library_choice each = 0; each < COUNT_OF(names); each++) {
        if (strcmp(text, names[each]) == 0) {
            *(library_choice *)field = each;
            return FERRY_OK;
        }
    }
    return fail(FERRY_INVALID, "\"%s\" is none of gpuferry, nccl and both", text);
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
    {"modes", "LIST", "of collectives: blocking, eager, graph (default: all)", option_modes,
     FIELD(modes)},
    {"library", "NAME", "time gpuferry or nccl alone (default: both)", option_library,
     FIELD(library)},
    {"dtype", "TYPE", "bf16, fp16, fp32 (default for collectives), fp64, int32 or int64",
     option_element, FIELD(type)},
    {"input", "FILE", "carry this file's tensors or bytes; every rank reads it", option_text,
     FIELD(input)},
    {"compress", "WHEN", "auto (default), on or off", option_compress, FIELD(compression)},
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

/* Keeps the input for collectives only if its sums can be checked. */
static ferry_status read_sample(const rank_group *ranks, const ranks_settings *settings,
                                ranks_report *report, input *sample, rank_data *data)
{
    ferry_type type = settings->type;
    *data = (rank_data){.type = type ? type : FERRY_TYPE_FP32, .ranks = ranks->size};
    if (!settings->input)
        return FERRY_OK;
    TRY(tensor_read(settings->input, MAX_SAMPLE, &type, sample));
    bool one_node = true;
    for (int rank = 1; rank < ranks->size; rank++)
        one_node &= ranks->members[rank].node == ranks->members[0].node;
    if (type != FERRY_TYPE_BYTES && one_node && sample->size >= element_width(type))
        *data = (rank_data){type, ranks->size, sample->bytes, sample->size / element_width(type)};
    else
        ranks_report_note(report, "Collectives carry made-up data: the sums of --input can be "
                                  "checked only for floats, and on one node.");
    return FERRY_OK;
}

static ferry_status measure_sizes(rank_group *ranks, const size_list *sizes, collective_spec *spec,
                                  ranks_report *report)
{
    for (size_t i = 0; i < (spec->op == OP_BARRIER ? 1 : sizes->count); i++) {
        collective_result found;
        spec->size = sizes->values[i];
        TRY(collective_measure(ranks, spec, &found));
        ranks_report_collective(report, spec, &found);
    }
    return FERRY_OK;
}

static ferry_status measure_collectives(rank_group *ranks, const ranks_settings *settings,
                                        nccl_baseline *nccl, ranks_report *report)
{
    collective_spec spec = {.modes = settings->modes,
                            .compression = settings->compression.mode,
                            .nccl = nccl,
                            .seconds = settings->seconds};
    input sample = {0};
    ferry_status status = read_sample(ranks, settings, report, &sample, &spec.data);
    for (spec.op = 0; spec.op < OP_COUNT && status == FERRY_OK; spec.op++)
        if (settings->ops & 1U << spec.op)
            status = measure_sizes(ranks, &settings->sizes, &spec, report);
    free(sample.bytes);
    return status;
}

static ferry_status open_nccl(rank_group *ranks, const ranks_settings *settings,
                              nccl_baseline *nccl, ranks_report *report)
{
    TRY(nccl_open(nccl, ranks));
    if (!nccl->comms[0] && settings->library == LIBRARY_NCCL)
        return fail(FERRY_UNSUPPORTED, "NCCL cannot be timed: %s", nccl->why_absent);
    char note[sizeof nccl->why_absent + 32];
    if (nccl->comms[0])
        snprintf(note, sizeof note, "NCCL is version %d.%d.%d.", nccl->version / 10000,
                 nccl->version / 100 % 100, nccl->version % 100);
    else
        snprintf(note, sizeof note, "NCCL is not timed: %s.", nccl->why_absent);
    ranks_report_note(report, note);
    return FERRY_OK;
}

static ferry_status measure_all(rank_group *ranks, const ranks_settings *settings,
                                nccl_baseline *nccl, ranks_report *report)
{
    if (settings->library != LIBRARY_OURS)
        TRY(open_nccl(ranks, settings, nccl, report));
    if (settings->ops & 1U << OP_MESSAGE)
        TRY(measure_messages(ranks, settings, nccl, report));
    return settings->ops == 1U << OP_MESSAGE ? FERRY_OK
                                             : measure_collectives(ranks, settings, nccl, report);
}

static ferry_status run_on_rank_group(rank_group *ranks, invocation *call)
{
    ranks_settings *settings = call->settings;
    if (settings->sizes.count == 0)
        choose_sizes(ranks, &settings->sizes);
    nccl_baseline nccl = {0};
    ranks_report report;
    ranks_report_open(&report, ranks, call->json);
    ferry_status status = measure_all(ranks, settings, &nccl, &report);
    nccl_close(&nccl);
    if (report.found_fault)
        call->exit_code = EXIT_FAULT;
    return ranks_report_close(&report, status);
}

static ferry_status settle_calls(ranks_settings *settings)
{
    unsigned ours_only = 1U << OP_MESSAGE | 1U << OP_BARRIER;
    if (settings->ops & 1U << OP_MESSAGE && !launched_as_rank())
        return fail(FERRY_INVALID, "--ops send needs a launcher, such as mpirun; within one "
                                   "process, --from and --to without --ops time the same copy");
    if (settings->ops & ours_only && settings->library == LIBRARY_NCCL)
        return fail(FERRY_INVALID, "--library nccl times neither send nor barrier");
    if (settings->ops == 0)
        settings->ops = EVERY_OP & ~(settings->library == LIBRARY_NCCL ? ours_only : 0) &
                        ~(launched_as_rank() ? 0 : 1U << OP_MESSAGE);
    if (settings->modes == 0)
        settings->modes = (1U << MODE_COUNT) - 1;
    return FERRY_OK;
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
    TRY(settle_calls(settings));
    spec.without_comms = settings->library == LIBRARY_NCCL;
    if (settings->seconds == 0)
        settings->seconds = DEFAULT_SECONDS;
    return with_rank_group(call, &spec, run_on_rank_group);
}

bool asks_for_ops(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        size_t length = strcspn(argv[i], "=");
        if (length > 2 && strncmp(argv[i], "--ops", length) == 0)
            return true;
    }
    return false;
}

const command ranks_bench_command = {
    .name = "bench",
    .summary =
        "Measure messages and collectives between a launcher's ranks, or ranks of this process",
    .options = options,
    .option_count = COUNT_OF(options),
    .settings_size = sizeof(ranks_settings),
    .run = run,
};
