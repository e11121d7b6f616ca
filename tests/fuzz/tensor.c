/* The tensor readers, on any bytes: they give some of the file, or a sentence. */
#include "tool/bench/tensor/tensor.h"

#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "fuzz/target.h"

enum { DATA_BYTES = 24 };

/* Gives the number of bytes read, or 0 for a refusal. */
static size_t read_as(const uint8_t *data, size_t size, ferry_type type, size_t limit)
{
    FILE *stream = fmemopen((void *)data, size, "rb");
    input found = {0};
    insist(stream);
    ferry_status status = tensor_read_stream(stream, "input", limit, &type, &found);
    if (status == FERRY_OK)
        insist(found.size > 0 && found.size <= min_size(size, limit) && type <= FERRY_TYPE_FP32);
    else
        insist(status == FERRY_BAD_FILE && !found.bytes && strstr(error_text(), "input: "));
    free(found.bytes);
    fclose(stream);
    return found.size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    read_as(data, size, FERRY_TYPE_BYTES, SIZE_MAX);
    read_as(data, size, FERRY_TYPE_BF16, 5);
    return 0;
}

size_t fuzz_sample(size_t index, uint8_t sample[SAMPLE_CAPACITY])
{
    static const struct {
        char magic[9];
        size_t length_at, length_size;
        const char *header;
        size_t taken;
    } samples[] = {
        {"", 0, 8,
         "{\"__metadata__\":{},\"a\":{\"dtype\":\"BF16\",\"shape\":[2,4],\"data_offsets\":[8,24]},"
         "\"b\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}",
         16},
        {"\x93NUMPY\x01", 8, 2, "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }\n",
         24},
        {"\x93NUMPY\x03", 8, 4, "{'descr': '<u2', 'fortran_order': True, 'shape': (12L,), }\n", 24},
    };
    if (index >= COUNT_OF(samples))
        return 0;
    size_t start = samples[index].length_at + samples[index].length_size;
    size_t length = strlen(samples[index].header);
    size_t size = start + length + DATA_BYTES;
    memset(sample, 0, size);
    memcpy(sample, samples[index].magic, samples[index].length_at);
    sample[samples[index].length_at] = (uint8_t)length;
    memcpy(sample + start, samples[index].header, length);
    insist(read_as(sample, size, FERRY_TYPE_BYTES, SIZE_MAX) == samples[index].taken);
    return size;
}
