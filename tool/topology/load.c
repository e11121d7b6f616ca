#include <stdlib.h>
#include <string.h>

#include "tool/topology/readers.h"

/*
 * The first table read sets the GPUs' numbers, so the formats whose numbering users know come
 * first.
 */
static format_reader *const readers[] = {read_machine_file, read_smi_tables, read_nccl_xml,
                                         read_hwloc_xml,    read_p2p_test,   read_nvbandwidth};

static ferry_status copy_lines(line_reader *input, FILE *out)
{
    for (;;) {
        text_line line;
        TRY(lines_next(input, &line));
        if (!line.text)
            return FERRY_OK;
        fwrite(line.text, 1, line.length, out);
        if (line.ended)
            fputc('\n', out);
    }
}

/* `*text` is for free(), also on failure. */
static ferry_status read_text(line_reader *input, char **text)
{
    size_t size;
    FILE *out = open_memstream(text, &size);
    if (!out)
        return fail(FERRY_NO_MEMORY, "no memory to read %s", lines_name(input));
    ferry_status status = copy_lines(input, out);
    bool failed = ferror(out);
    if ((fclose(out) != 0 || failed || !*text) && status == FERRY_OK)
        status = fail(FERRY_NO_MEMORY, "no memory to read %s", lines_name(input));
    return status;
}

static ferry_status run_readers(cursor text, assembly *into)
{
    size_t parts_before = into->part_count;
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        TRY(readers[i](text, into));
    if (into->part_count > parts_before)
        return FERRY_OK;
    if (!scan_to_word(&text))
        return refuse(text.place, "it is empty");
    return refuse(
        text.place,
        "it holds no whole table of a known format: nvidia-smi topo, rocm-smi --showtopo, "
        "amd-smi topology, xpu-smi topology, NCCL or hwloc XML, p2pBandwidthLatencyTest, "
        "nvbandwidth, or a file from `gpuferry topo --save`");
}

ferry_status read_any_format(line_reader *input, assembly *into)
{
    char *text = NULL;
    ferry_status status = read_text(input, &text);
    if (status == FERRY_OK)
        status = run_readers((cursor){text, {lines_name(input), 1}}, into);
    free(text);
    return status;
}

static ferry_status read_path(const char *path, assembly *into)
{
    line_reader *input;
    TRY(lines_open(path, MAX_TOPOLOGY_FILE, &input));
    ferry_status status = read_any_format(input, into);
    lines_close(input);
    return status;
}

ferry_status machine_load(const char *const *paths, size_t count, machine **out)
{
    assembly all = {0};
    ferry_status status = count ? FERRY_OK : fail(FERRY_INVALID, "there is no file to read");
    for (size_t i = 0; i < count && status == FERRY_OK; i++)
        status = read_path(paths[i], &all);
    if (status != FERRY_OK) {
        machine_free(all.whole);
        return status;
    }
    machine_conclude(all.whole);
    *out = all.whole;
    return FERRY_OK;
}
