/* Feeds the reader of gpuferry's traces, then the replay. */
#include <math.h>
#include <string.h>

#include "fuzz/target.h"
#include "tool/profile/readers.h"
#include "tool/profile/what_if.h"

size_t fuzz_sample(size_t index, uint8_t sample[SAMPLE_CAPACITY])
{
    static const char trace[] =
        "gpuferry-trace 1\ngpu 0 0000:01:00.0 00 A\nprocess 1 40 a\nprocess 2 41 b\n"
        "name 1 step\nname 2 ncclDevKernel_SendRecv\npeer 1 0 1\ndropped 3\npartial Cut.\n"
        "nccl n:40:41 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/IPC\n"
        "K 0 5000 1 0 7 1 1\nW 100 0 1 0 8 3 7 2\nC 5000 9000 1 0 8 4 0 1 1048576 0 0\n"
        "H 200 14000 1 0 0 5 8 5\nC 15000 900 1 0 7 6 0 h 65536 4096 5\n"
        "C 16000 900 1 1 9 7 h 1 65536 4096 0\nM 17000 10 2 1 7 1 64\nK 18000 50 2 1 7 2 2\n"
        "C 19000 70 2 1 7 3 1 1 4096 0 0\nH 19000 100 2 1 0 4 4294967295 4\nend\n";
    memcpy(sample, trace, sizeof trace);
    return index == 0 ? strlen(trace) : 0;
}

static void replay(profile *p)
{
    what_if_question question = {.target = "pcie4", .moves_local = true};
    insist(what_if_answer(&question, p) == FERRY_OK);
    const what_if *result = p->what_ifs;
    insist(isfinite(result->predicted_seconds) && result->predicted_seconds >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *stream = size ? fmemopen((void *)data, size, "r") : NULL;
    if (!stream)
        return 0;
    profile *p;
    insist(profile_create(&p) == FERRY_OK && event_log_create(&p->log) == FERRY_OK);
    if (own_reader.read(&(profile_input){.name = "input", .stream = stream}, p) == FERRY_OK)
        replay(p);
    profile_free(p);
    fclose(stream);
    return 0;
}
