/* Runs a target on seeded mutations of its samples. Given a folder, it writes the samples there. */
#include <limits.h>
#include <string.h>

#include "base/util.h"
#include "fuzz/target.h"

enum { HEAD = 400, MAX_EDITS = 8 };

static unsigned short seed[3] = {1};

static size_t below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

/* Most edits go to the head, where formats keep their offsets and lengths. */
static size_t edit(uint8_t *bytes, size_t size)
{
    static const char tokens[] = "0919-,:()[]{}\"' \xff";
    size_t at = below(below(4) ? min_size(size, HEAD) : size);
    size_t run = 1 + below(min_size(size - at, below(2) ? 4 : size));
    switch (below(8)) {
    case 0:
        return at + 1;
    case 1:
        memset(bytes + at, below(2) ? 0xFF : 0, run);
        break;
    case 2:
        memmove(bytes + at, bytes + below(size - run + 1), run);
        break;
    case 3:
    case 4:
        bytes[at] = (uint8_t)tokens[below(sizeof tokens)];
        break;
    default:
        bytes[at] ^= 1U << below(CHAR_BIT);
    }
    return size;
}

static void run_mutations(const uint8_t *sample, size_t sample_size)
{
    static uint8_t mutant[SAMPLE_CAPACITY];
    LLVMFuzzerTestOneInput(sample, sample_size);
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t size = sample_size;
        memcpy(mutant, sample, size);
        for (size_t edits = 1 + below(1 + below(MAX_EDITS)); edits > 0; edits--)
            size = edit(mutant, size);
        LLVMFuzzerTestOneInput(mutant, size);
    }
}

static void save(const char *folder, size_t index, const uint8_t *sample, size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sample-%zu", folder, index);
    FILE *file = fopen(path, "wb");
    insist(file && fwrite(sample, 1, size, file) == size && fclose(file) == 0);
}

int main(int argc, char **argv)
{
    static uint8_t sample[SAMPLE_CAPACITY];
    const char *chosen = getenv("FERRY_TEST_SEED");
    if (chosen)
        seed[0] = (unsigned short)strtoul(chosen, NULL, 10);
    for (size_t index = 0, size; (size = fuzz_sample(index, sample)) > 0; index++) {
        if (argc > 1)
            save(argv[1], index, sample, size);
        else
            run_mutations(sample, size);
    }
    return 0;
}
