/* Feeds the reader that READER names, or else the text input and all of them; then the planner. */
#include <stdlib.h>
#include <string.h>

#include "tool/model/machine_advice.h"
#include "tool/model/machine_plan.h"
#include "tool/topology/readers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static ferry_status read_input(const uint8_t *data, size_t size, assembly *into)
{
    ferry_status status = FERRY_NO_MEMORY;
#ifdef READER
    char *text = strndup((const char *)data, size);
    if (text)
        status = READER((cursor){text, {"input", 1}}, into);
    free(text);
#else
    FILE *stream = fmemopen((void *)data, size, "r");
    line_reader *input = NULL;
    if (stream && lines_open_stream(stream, "input", MAX_TOPOLOGY_FILE, &input) == FERRY_OK)
        status = read_any_format(input, into);
    lines_close(input);
    if (stream)
        fclose(stream);
#endif
    return status;
}

static void plan_with(machine *m)
{
    machine_conclude(m);
    size_t count = min_size(m->gpu_count, 4);
    size_t picked[MAX_GPUS];
    for (size_t gpu = 0; gpu < count; gpu++)
        advise_nic(m, gpu);
    advise_gpus(m, count, 2, JOB_PEER, picked);
    advise_gpus(m, count, 2, JOB_HOST, picked);
    pair_plan planned;
    for (size_t src = 0; src < 2 && count >= 2; src++)
        plan_pair(m, src, 1 - src, MIB, &planned);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    assembly all = {0};
    if (size > 0 && read_input(data, size, &all) == FERRY_OK && all.whole)
        plan_with(all.whole);
    machine_free(all.whole);
    return 0;
}
