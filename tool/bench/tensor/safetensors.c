/* safetensors: a u64 length, a JSON object of tensors with offsets into what follows, the data. */
#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"
#include "tool/bench/tensor/header.h"

enum { LENGTH_SIZE = 8 };

typedef struct dtype {
    const char *name;
    uint64_t bytes;
    ferry_type type;
} dtype;

/*
 * The size of a tensor of an unknown type, such as a sub-byte one, is not checked against its
 * offsets.
 */
static const dtype dtypes[] = {
    {"BF16", 2, FERRY_TYPE_BF16},  {"F16", 2, FERRY_TYPE_FP16},  {"F32", 4, FERRY_TYPE_FP32},
    {"F64", 8, FERRY_TYPE_BYTES},  {"I64", 8, FERRY_TYPE_BYTES}, {"U64", 8, FERRY_TYPE_BYTES},
    {"I32", 4, FERRY_TYPE_BYTES},  {"U32", 4, FERRY_TYPE_BYTES}, {"I16", 2, FERRY_TYPE_BYTES},
    {"U16", 2, FERRY_TYPE_BYTES},  {"I8", 1, FERRY_TYPE_BYTES},  {"U8", 1, FERRY_TYPE_BYTES},
    {"BOOL", 1, FERRY_TYPE_BYTES},
};

static bool is_text(const unsigned char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!isprint(bytes[i]) && !isspace(bytes[i]))
            return false;
    return true;
}

/*
 * safetensors has no magic number, so it is recognised by its length field and the start of its
 * JSON. One of the two may be damaged if the other is unmistakable.
 */
static bool recognise(const unsigned char *prefix)
{
    const unsigned char *json = prefix + LENGTH_SIZE;
    uint64_t length = little_endian(prefix, LENGTH_SIZE);
    if (length > 0 && length <= UINT32_MAX && json[0] == '{')
        return true;
    return !is_text(prefix, LENGTH_SIZE) && json[0] == '{' && json[1] == '"' &&
           is_text(json, TENSOR_PREFIX_SIZE - LENGTH_SIZE);
}

static ferry_status locate_header(const unsigned char *prefix, size_t *start, uint64_t *length)
{
    *start = LENGTH_SIZE;
    *length = little_endian(prefix, LENGTH_SIZE);
    return FERRY_OK;
}

static ferry_status check_shape(json_t *shape, const dtype *of, uint64_t bytes)
{
    uint64_t expected = of ? of->bytes : 1;
    if (!json_is_array(shape))
        return fail(FERRY_BAD_FILE, "its shape is not a list");
    for (size_t i = 0; i < json_array_size(shape); i++) {
        json_t *extent = json_array_get(shape, i);
        if (!json_is_integer(extent) || json_integer_value(extent) < 0)
            return fail(FERRY_BAD_FILE, "its shape holds something that is not a count");
        if (__builtin_mul_overflow(expected, (uint64_t)json_integer_value(extent), &expected))
            return fail(FERRY_BAD_FILE, "its shape overflows");
    }
    if (of && expected != bytes)
        return fail(FERRY_BAD_FILE,
                    "its shape needs %" PRIu64 " bytes, but its data_offsets span %" PRIu64,
                    expected, bytes);
    return FERRY_OK;
}

static ferry_status parse_tensor(json_t *tensor, tensor_span *span)
{
    const char *name;
    json_t *shape;
    json_int_t begin;
    json_int_t end;
    json_error_t error;
    if (json_unpack_ex(tensor, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &name, "shape", &shape,
                       "data_offsets", &begin, &end) != 0)
        return fail(FERRY_BAD_FILE, "it needs a dtype, a shape and two data_offsets (%s)",
                    error.text);
    if (begin < 0 || end < begin)
        return fail(FERRY_BAD_FILE, "its data_offsets are negative or run backwards");
    const dtype *of = NULL;
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (strcmp(dtypes[i].name, name) == 0)
            of = &dtypes[i];
    *span = (tensor_span){(uint64_t)begin, (uint64_t)end, of ? of->type : FERRY_TYPE_BYTES};
    return check_shape(shape, of, span->end - span->begin);
}

static int by_place(const void *a, const void *b)
{
    const tensor_span *first = a;
    const tensor_span *second = b;
    if (first->begin != second->begin)
        return first->begin < second->begin ? -1 : 1;
    return (first->end > second->end) - (first->end < second->end);
}

static ferry_status list_tensors(json_t *header, tensor_list *list)
{
    list->spans = calloc(json_object_size(header) + 1, sizeof *list->spans);
    if (!list->spans)
        return fail(FERRY_NO_MEMORY, "no memory for its tensors");
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, "__metadata__") != 0 &&
            parse_tensor(json_object_iter_value(at), &list->spans[list->count++]) != FERRY_OK)
            return fail(FERRY_BAD_FILE, "tensor \"%.100s\": %s", name, error_text());
    }
    qsort(list->spans, list->count, sizeof *list->spans, by_place);
    for (size_t i = 1; i < list->count; i++)
        if (list->spans[i].begin < list->spans[i - 1].end)
            return fail(FERRY_BAD_FILE, "two tensors overlap at offset %" PRIu64,
                        list->spans[i].begin);
    return FERRY_OK;
}

/*
 * Jansson refuses \u0000 in a key, though JSON and safetensors allow it. Names matter here only for
 * being distinct, so it becomes the noncharacter \uffff.
 */
static void replace_nul_escapes(char *text, size_t length)
{
    static const char escape[] = "\\u0000";
    for (size_t i = 0; i + strlen(escape) <= length; i += text[i] == '\\' ? 2 : 1)
        if (memcmp(text + i, escape, strlen(escape)) == 0)
            memset(text + i + 2, 'f', 4);
}

static ferry_status parse(const char *text, size_t length, ferry_type wanted, tensor_list *list)
{
    json_error_t error;
    char *copy = malloc(length + 1);
    if (!copy)
        return fail(FERRY_NO_MEMORY, "no memory for its header");
    replace_nul_escapes(memcpy(copy, text, length), length);
    json_t *header = json_loadb(copy, length, JSON_REJECT_DUPLICATES, &error);
    free(copy);
    (void)wanted;
    if (!header)
        return fail(FERRY_BAD_FILE, "its header is not valid JSON: %s, at byte %d", error.text,
                    error.position);
    ferry_status status = list_tensors(header, list);
    json_decref(header);
    return status;
}

const tensor_format safetensors_format = {"safetensors", ".safetensors", recognise, locate_header,
                                          parse};
