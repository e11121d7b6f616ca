/* NumPy's .npy, versions 1 to 3: magic, version, a length, a Python dictionary, one array. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "tool/bench/tensor/header.h"

#define MAGIC "\x93NUMPY"

enum { VERSION_AT = 6, LENGTH_AT = 8, UNICODE_BYTES = 4 };

static bool recognise(const unsigned char *prefix)
{
    return memcmp(prefix, MAGIC, strlen(MAGIC)) == 0;
}

static ferry_status locate_header(const unsigned char *prefix, size_t *start, uint64_t *length)
{
    unsigned major = prefix[VERSION_AT];
    if (major < 1 || major > 3)
        return fail(FERRY_BAD_FILE, "its version is %u, and only 1 to 3 are known", major);
    size_t length_size = major == 1 ? 2 : 4;
    *start = LENGTH_AT + length_size;
    *length = little_endian(prefix + LENGTH_AT, length_size);
    return FERRY_OK;
}

static const char *past_spaces(const char *at)
{
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

static bool is_quote(char letter)
{
    return letter == '\'' || letter == '"';
}

static ferry_status find_value(const char *text, const char *key, const char **value)
{
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key)) {
        const char *end = at + strlen(key);
        if (at > text && is_quote(at[-1]) && is_quote(*end) && *past_spaces(end + 1) == ':') {
            *value = past_spaces(past_spaces(end + 1) + 1);
            return FERRY_OK;
        }
    }
    return fail(FERRY_BAD_FILE, "its header has no '%s'", key);
}

/* Too many digits give UINT64_MAX, which overflows any size. */
static bool read_count(const char **at, uint64_t *count)
{
    if (!isdigit((unsigned char)**at))
        return false;
    char *end;
    *count = strtoull(*at, &end, 10);
    *at = end + (*end == 'L'); /* as Python 2 wrote it */
    return true;
}

/* NumPy has no bf16: people store it as two opaque bytes or as an integer. */
static ferry_type type_of(char order, char kind, uint64_t bytes, ferry_type wanted)
{
    if (order == '>' || (bytes != 2 && bytes != 4))
        return FERRY_TYPE_BYTES;
    if (kind == 'f')
        return bytes == 2 ? FERRY_TYPE_FP16 : FERRY_TYPE_FP32;
    return (bytes == 4) == (wanted == FERRY_TYPE_FP32) ? wanted : FERRY_TYPE_BYTES;
}

/* Leaves the size of one element in `span->end`. */
static ferry_status parse_descr(const char *at, ferry_type wanted, tensor_span *span)
{
    if (*at == '[')
        return fail(FERRY_BAD_FILE, "it is a structured array, not a tensor");
    if (!is_quote(*at++))
        return fail(FERRY_BAD_FILE, "its 'descr' is not a string");
    char order = '=';
    if (*at && strchr("<>|=", *at))
        order = *at++;
    char kind = *at++;
    if (kind == 'O')
        return fail(FERRY_BAD_FILE, "it holds pickled objects, not a tensor");
    if (!kind || !strchr("biufcmMSUV", kind) || !read_count(&at, &span->end) ||
        span->end > UINT32_MAX || !(is_quote(*at) || *at == '['))
        return fail(FERRY_BAD_FILE, "its 'descr' names no known type");
    if (kind == 'U')
        span->end *= UNICODE_BYTES;
    span->type = type_of(order, kind, span->end, wanted);
    return FERRY_OK;
}

static ferry_status multiply_by_shape(const char *at, uint64_t *bytes)
{
    if (*at != '(')
        return fail(FERRY_BAD_FILE, "its 'shape' is not a tuple");
    for (at = past_spaces(at + 1); *at != ')'; at = past_spaces(at + (*at == ','))) {
        uint64_t extent;
        bool is_count = read_count(&at, &extent);
        at = past_spaces(at);
        if (!is_count || (*at != ',' && *at != ')'))
            return fail(FERRY_BAD_FILE, "its 'shape' holds something that is not a count");
        if (__builtin_mul_overflow(*bytes, extent, bytes) || *bytes > INT64_MAX)
            return fail(FERRY_BAD_FILE, "its 'shape' overflows");
    }
    return FERRY_OK;
}

/* 'fortran_order' changes no byte. */
static ferry_status parse_dictionary(const char *text, ferry_type wanted, tensor_span *span)
{
    const char *value;
    if (*past_spaces(text) != '{' || !strchr(text, '}'))
        return fail(FERRY_BAD_FILE, "its header is not a dictionary");
    TRY(find_value(text, "descr", &value));
    TRY(parse_descr(value, wanted, span));
    TRY(find_value(text, "shape", &value));
    return multiply_by_shape(value, &span->end);
}

static ferry_status parse(const char *text, size_t length, ferry_type wanted, tensor_list *list)
{
    char *terminated = strndup(text, length);
    *list = (tensor_list){calloc(1, sizeof *list->spans), 1};
    ferry_status status = terminated && list->spans
                              ? parse_dictionary(terminated, wanted, list->spans)
                              : fail(FERRY_NO_MEMORY, "no memory for its header");
    free(terminated);
    return status;
}

const tensor_format npy_format = {".npy", ".npy", recognise, locate_header, parse};
