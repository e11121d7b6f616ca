#include "tool/bench/tensor/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/util.h"
#include "tool/bench/tensor/header.h"

#define MAX_HEADER 100000000 /* safetensors' own limit */
#define MAX_SEEK GIB

enum { TYPE_COUNT = FERRY_TYPE_FP32 + 1 };

static const tensor_format *const formats[] = {&npy_format, &safetensors_format};

const char *tensor_type_name(ferry_type type)
{
    static const char *const names[TYPE_COUNT] = {"bytes", "bf16", "fp16", "fp32"};
    return names[type];
}

/* Adds up to `count` bytes, and grows by what arrives, so that a false length costs no memory. */
static ferry_status append(FILE *stream, size_t count, input *data)
{
    while (count && !feof(stream)) {
        size_t step = min_size(count, max_size(data->size, MIB));
        if (!array_reserve(&data->bytes, &data->capacity, data->size + step, 1))
            return fail(FERRY_NO_MEMORY, "no memory to read it");
        data->size += fread(data->bytes + data->size, 1, step, stream);
        if (ferror(stream))
            return fail(FERRY_BAD_FILE, "%s", strerror(errno));
        count -= step;
    }
    return FERRY_OK;
}

/* False if the file ends first. Seeking succeeds past the end, so the last byte is read. */
static bool skip(FILE *stream, uint64_t count)
{
    while (count) {
        char ignored[4096];
        size_t step = min_size(count, MAX_SEEK);
        if (step > sizeof ignored && fseek(stream, (long)(step - 1), SEEK_CUR) == 0) {
            count -= step - 1;
            step = 1;
        }
        step = min_size(step, sizeof ignored);
        if (fread(ignored, 1, step, stream) != step)
            return false;
        count -= step;
    }
    return true;
}

static ferry_status choose_type(const tensor_list *list, ferry_type *type)
{
    uint64_t bytes[TYPE_COUNT] = {0};
    ferry_type commonest = FERRY_TYPE_BYTES;
    for (const tensor_span *span = list->spans; span < list->spans + list->count; span++) {
        bytes[span->type] += span->end - span->begin;
        if (bytes[span->type] > bytes[commonest])
            commonest = span->type;
    }
    if (!bytes[commonest])
        return fail(FERRY_BAD_FILE, "its tensors are empty");
    if (*type == FERRY_TYPE_BYTES)
        *type = commonest;
    if (!bytes[*type])
        return fail(FERRY_BAD_FILE, "it has no %s tensor: most of it is %s",
                    tensor_type_name(*type),
                    commonest ? tensor_type_name(commonest) : "of types that are not compressed");
    return FERRY_OK;
}

static ferry_status read_spans(FILE *stream, const tensor_list *list, ferry_type type, size_t limit,
                               input *data)
{
    uint64_t at = 0;
    uint64_t end = list->spans[list->count - 1].end;
    bool whole = true;
    for (size_t i = 0; whole && i < list->count; i++) {
        const tensor_span *span = &list->spans[i];
        size_t before = data->size;
        size_t count = span->type == type ? min_size(span->end - span->begin, limit - before) : 0;
        whole = skip(stream, span->begin - at);
        TRY(append(stream, count, data));
        at = span->begin + (data->size - before);
    }
    if (!whole || !skip(stream, end - at))
        return fail(FERRY_BAD_FILE,
                    "it is cut short: its header promises %" PRIu64 " bytes of data", end);
    return FERRY_OK;
}

/* `head` holds the prefix on entry. */
static ferry_status read_header(FILE *stream, const tensor_format *format,
                                const unsigned char *prefix, input *head, ferry_type wanted,
                                tensor_list *list)
{
    size_t start;
    uint64_t length;
    TRY(format->locate_header(prefix, &start, &length));
    if (length > MAX_HEADER)
        return fail(FERRY_BAD_FILE, "its header length of %" PRIu64 " bytes is too large", length);
    if (start + length < TENSOR_PREFIX_SIZE)
        return fail(FERRY_BAD_FILE, "its header of %" PRIu64 " bytes is too short for any tensor",
                    length);
    TRY(append(stream, start + length - head->size, head));
    if (head->size < start + length)
        return fail(FERRY_BAD_FILE, "it is cut short within its header of %" PRIu64 " bytes",
                    length);
    TRY(format->parse((const char *)head->bytes + start, length, wanted, list));
    return list->count ? FERRY_OK : fail(FERRY_BAD_FILE, "it has no tensor");
}

static ferry_status read_tensors(FILE *stream, const tensor_format *format,
                                 const unsigned char *prefix, size_t limit, ferry_type *type,
                                 input *data)
{
    tensor_list list = {0};
    ferry_status status = read_header(stream, format, prefix, data, *type, &list);
    data->size = 0;
    if (status == FERRY_OK)
        status = choose_type(&list, type);
    if (status == FERRY_OK)
        status = read_spans(stream, &list, *type, limit, data);
    free(list.spans);
    return status == FERRY_OK ? FERRY_OK : fail(status, "as %s, %s", format->name, error_text());
}

static bool has_suffix(const char *name, const char *suffix)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, suffix) == 0;
}

static ferry_status read_any(FILE *stream, const char *name, size_t limit, ferry_type *type,
                             input *data)
{
    unsigned char prefix[TENSOR_PREFIX_SIZE] = {0};
    TRY(append(stream, sizeof prefix, data));
    if (!data->size)
        return fail(FERRY_BAD_FILE, "%s is empty", name);
    memcpy(prefix, data->bytes, data->size);
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->recognise(prefix))
            return read_tensors(stream, formats[i], prefix, limit, type, data);
    /* Such as a Git LFS pointer, which would otherwise be timed in place of the weights. */
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (has_suffix(name, formats[i]->suffix))
            return fail(FERRY_BAD_FILE, "it does not start with a %s header", formats[i]->name);
    data->size = min_size(data->size, limit);
    return append(stream, limit - data->size, data);
}

ferry_status tensor_read_stream(FILE *stream, const char *name, size_t limit, ferry_type *type,
                                input *data)
{
    input read = {0};
    ferry_type found = *type;
    ferry_status status = read_any(stream, name, limit, &found, &read);
    if (status != FERRY_OK) {
        free(read.bytes);
        return fail(status, "cannot read %s: %s", name, error_text());
    }
    *type = found;
    *data = read;
    return FERRY_OK;
}

ferry_status tensor_read(const char *path, size_t limit, ferry_type *type, input *data)
{
    if (strcmp(path, "-") == 0)
        return tensor_read_stream(stdin, "standard input", limit, type, data);
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return fail(FERRY_BAD_FILE, "cannot open %s: %s", path, strerror(errno));
    ferry_status status = tensor_read_stream(stream, path, limit, type, data);
    fclose(stream);
    return status;
}
