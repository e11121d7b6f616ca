/*
 * The output of nvbandwidth, whole or in part. Only its copy-engine tests time what a route does.
 */
#include <stdlib.h>
#include <string.h>

#include "tool/topology/benchmark_run.h"
#include "tool/topology/readers.h"

typedef struct nvbandwidth_reader {
    benchmark_run run;
    assembly *into;
    bool in_preamble; /* where "Device 0: ..." lists a device */
    bool lists_ranks; /* the list has a device for each MPI rank, in place of the host's own */
    word test;        /* from the last "Running NAME." */
    origin awaited;   /* that line, until the test's matrix or "Waived" */
} nvbandwidth_reader;

/*
 * The arrows in the titles differ between versions. In every version a row is the GPU that does
 * the work: the source of a write, and the destination of a read.
 */
static ferry_status read_peer_rates(nvbandwidth_reader *r, matrix *m, const char *title)
{
    const char *test = r->test.text;
    bool both_ways = strstr(title, "<->");
    bool reads = test[0] ? strstr(test, "_read_") != NULL : !both_ways && strstr(title, "->");
    double share = strstr(title, "Total") ? 0.5 : 1;
    for (size_t row = 0; row < m->columns; row++) {
        TRY(matrix_next_row(m));
        for (size_t column = 0; column < m->columns && strstr(title, " CE "); column++) {
            if (column == row || m->row[column] == 0)
                continue;
            TRY(merge_access(r->run.part, row, column, ANSWER_YES, m->row_place));
            route_rate *rate =
                &machine_pair_at(r->run.part, reads ? column : row, reads ? row : column)
                     ->measured[FERRY_ROUTE_PEER];
            double *field = both_ways ? &rate->loaded_gbps[TRAFFIC_BIDIR] : &rate->gbps;
            if (!reads || *field == 0)
                *field = share * m->row[column];
        }
    }
    return FERRY_OK;
}

static double *host_rate_of_test(const word *test, machine_gpu *gpu)
{
    if (word_is(test, "host_to_device_memcpy_ce"))
        return &gpu->host_gbps[FROM_HOST];
    if (word_is(test, "device_to_host_memcpy_ce"))
        return &gpu->host_gbps[TO_HOST];
    if (word_is(test, "host_to_all_memcpy_ce"))
        return &gpu->loaded_host_gbps[FROM_HOST];
    if (word_is(test, "all_to_host_memcpy_ce"))
        return &gpu->loaded_host_gbps[TO_HOST];
    return NULL;
}

static ferry_status read_host_rates(nvbandwidth_reader *r, matrix *m)
{
    TRY(matrix_next_row(m));
    for (size_t gpu = 0; gpu < m->columns; gpu++) {
        double *rate = host_rate_of_test(&r->test, &r->run.part->gpus[gpu]);
        if (rate)
            *rate = m->row[gpu];
    }
    return FERRY_OK;
}

static ferry_status read_matrix(nvbandwidth_reader *r, cursor *c, const char *title, origin place)
{
    /* One version titles the tests between GPUs with "CPU(row)", so the test's name decides. */
    const char *test = r->test.text;
    bool across_hosts = take_prefix(&test, "multinode_");
    bool of_peers = test[0] ? take_prefix(&test, "device_to_device_") : !strstr(title, "CPU");
    matrix m;
    TRY(matrix_open(&r->run, *c, place, &m));
    r->run.part->rank_order |= across_hosts;
    if (across_hosts)
        machine_note(r->run.part, "nvbandwidth's multinode tests number the GPUs by MPI rank, and "
                                  "they may be in different hosts.");
    TRY(of_peers ? read_peer_rates(r, &m, title) : read_host_rates(r, &m));
    *c = m.rest;
    return FERRY_OK;
}

/* "Device 0: NVIDIA H100 80GB HBM3 (00000000:3b:00)", in older versions without the address. */
static ferry_status read_device(nvbandwidth_reader *r, char *line, origin place)
{
    const char *model = strstr(line, "Device ");
    size_t index;
    if (!model || !take_prefix(&model, "Device ") || !take_number(&model, &index) ||
        !take_prefix(&model, ": "))
        return FERRY_OK;
    char *address = strrchr(model, '(');
    if (!address || address == model || !strchr(address, ':'))
        return run_add_device(&r->run, index, model, strlen(model), "", place);
    address[strcspn(address, ")")] = '\0';
    return run_add_device(&r->run, index, model, (size_t)(address - 1 - model), address + 1, place);
}

/* "Process 4 (node-b): device 0: NVIDIA GB200 (00000008:01:00)". Addresses repeat across hosts. */
static ferry_status read_process(nvbandwidth_reader *r, const char *line, origin place)
{
    const char *rank = strstr(line, "Process ");
    const char *model = strstr(line, "): device ");
    size_t index;
    size_t device;
    if (!rank || !take_prefix(&rank, "Process ") || !take_number(&rank, &index) || !model ||
        !take_prefix(&model, "): device ") || !take_number(&model, &device) ||
        !take_prefix(&model, ": "))
        return FERRY_OK;
    const char *address = strstr(model, " (0");
    r->lists_ranks = true;
    return run_add_device(&r->run, index, model,
                          address ? (size_t)(address - model) : strlen(model), "", place);
}

static bool read_test_name(const char *line, word *test)
{
    const char *name = strstr(line, "Running ");
    if (!name || !take_prefix(&name, "Running "))
        return false;
    take_prefix(&name, "benchmark ");
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz_");
    if (!strstr(name, "_to_") && !strstr(name, "_latency_") && !strstr(name, "device_local"))
        return false;
    snprintf(test->text, sizeof test->text, "%.*s", (int)length, name);
    return strcmp(name + length, ".") == 0;
}

static bool is_title(const char *line)
{
    return strstr(line, "memcpy ") && strstr(line, "PU(row") && strstr(line, "PU(column") &&
           strstr(line, "bandwidth (GB/s)");
}

static ferry_status read_line(nvbandwidth_reader *r, cursor *c, char *line, origin place)
{
    word test;
    bool starts_test = read_test_name(line, &test);
    if (starts_test || strstr(line, "Waiv")) {
        r->test = starts_test ? test : (word){""};
        r->awaited = starts_test ? place : (origin){0};
        if (r->lists_ranks && strncmp(r->test.text, "multinode_", strlen("multinode_")) != 0)
            r->run.device_count = 0;
        r->in_preamble = r->lists_ranks = false;
        return r->run.device_count ? run_settle(&r->run, r->run.device_count, place) : FERRY_OK;
    }
    if (strstr(line, "(GB/s)") || strstr(line, "(ns)"))
        r->awaited = (origin){0};
    if (is_title(line) && (!r->test.text[0] || strstr(r->test.text, "_to_")))
        return read_matrix(r, c, line, place);
    if (strstr(line, "nvbandwidth Version") || strstr(line, "CUDA Runtime Version: ")) {
        r->in_preamble = true;
        return run_end(&r->run, r->into, FERRY_OK);
    }
    if (!r->in_preamble)
        return FERRY_OK;
    return strstr(line, "): device ") ? read_process(r, line, place) : read_device(r, line, place);
}

ferry_status read_nvbandwidth(cursor text, assembly *into)
{
    if (!strstr(text.at, "nvbandwidth Version") && !strstr(text.at, "PU(row"))
        return FERRY_OK;
    nvbandwidth_reader *r = calloc(1, sizeof *r);
    if (!r)
        return fail(FERRY_NO_MEMORY, "no memory for a list of devices");
    r->into = into;
    char line[LINE_COPY_SIZE];
    ferry_status status = FERRY_OK;
    for (origin place = text.place; status == FERRY_OK && scan_line(&text, line);
         place = text.place)
        status = read_line(r, &text, line, place);
    if (status == FERRY_OK && r->awaited.file)
        status = refuse(r->awaited, "the output is cut off: no result follows this test's name");
    status = run_end(&r->run, into, status);
    free(r);
    return status;
}
