/* What a tensor file's header says, whatever the format. */
#ifndef FERRY_TOOL_BENCH_TENSOR_HEADER_H
#define FERRY_TOOL_BENCH_TENSOR_HEADER_H

#include <gpuferry.h>

/* Enough to tell the formats apart, and to learn a header's length. */
enum { TENSOR_PREFIX_SIZE = 16 };

/* Offsets count from the end of the header. */
typedef struct tensor_span {
    uint64_t begin, end;
    ferry_type type; /* FERRY_TYPE_BYTES for any that the codec does not know */
} tensor_span;

/* In order, and without overlaps. Starts zeroed; free() its spans, after a failure too. */
typedef struct tensor_list {
    tensor_span *spans;
    size_t count;
} tensor_list;

typedef struct tensor_format {
    const char *name;
    const char *suffix;
    /* Of a file's first TENSOR_PREFIX_SIZE bytes, padded with zeros. */
    bool (*recognise)(const unsigned char *prefix);
    ferry_status (*locate_header)(const unsigned char *prefix, size_t *start, uint64_t *length);
    /*
     * `wanted` is the type that the user named, for elements whose type the format cannot express.
     */
    ferry_status (*parse)(const char *text, size_t length, ferry_type wanted, tensor_list *list);
} tensor_format;

extern const tensor_format safetensors_format, npy_format;

static inline uint64_t little_endian(const unsigned char *bytes, size_t count)
{
    uint64_t value = 0;
    while (count--)
        value = value << 8 | bytes[count];
    return value;
}

#endif
