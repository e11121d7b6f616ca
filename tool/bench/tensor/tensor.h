/* The elements of a safetensors or .npy file, told apart by content; or any other file's bytes. */
#ifndef FERRY_TOOL_BENCH_TENSOR_TENSOR_H
#define FERRY_TOOL_BENCH_TENSOR_TENSOR_H

#include <stdio.h>

#include <gpuferry.h>

typedef struct input {
    unsigned char *bytes; /* for free() */
    size_t size, capacity;
} input;

/*
 * Reads up to `limit` bytes of the tensors of one type, in the file's order. `*type` says which,
 * or is FERRY_TYPE_BYTES for the one that holds most bytes, and is then set to that. `path` may be
 * "-". A malformed file gives FERRY_BAD_FILE, and so does one without such a tensor.
 */
ferry_status tensor_read(const char *path, size_t limit, ferry_type *type, input *data);
ferry_status tensor_read_stream(FILE *stream, const char *name, size_t limit, ferry_type *type,
                                input *data);

/* "bytes", "bf16", "fp16" or "fp32". */
const char *tensor_type_name(ferry_type type);

#endif
