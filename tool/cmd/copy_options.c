#include "tool/cmd/copy_options.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "tool/bench/tensor/tensor.h"

enum { MAX_NUMBERS = 4, MAX_FACE = 65535 };

/* Whether `text` is numbers above 0 with exactly these `separators` between them. */
static bool read_numbers(const char *text, const char *separators, size_t *numbers)
{
    for (;; separators++, numbers++) {
        char number[32];
        size_t length = strcspn(text, "x:");
        snprintf(number, sizeof number, "%.*s", (int)min_size(length, sizeof number), text);
        if (length >= sizeof number || text[length] != *separators ||
            !text_to_size(number, numbers) || *numbers == 0)
            return false;
        if (!*separators)
            return true;
        text += length + 1;
    }
}

static ferry_status check_only_layout(const layout_spec *spec)
{
    if (spec->kind != SPEC_FLAT)
        return fail(FERRY_INVALID, "give only one of --face, --region and --blocks");
    return FERRY_OK;
}

ferry_status option_face(const char *text, void *field)
{
    size_t edge;
    TRY(check_only_layout(field));
    if (!read_numbers(text, "", &edge) || edge > MAX_FACE)
        return fail(FERRY_INVALID, "\"%s\" is not a grid's edge from 1 to %d", text, MAX_FACE);
    return layout_spec_of_region(sizeof(float), edge, edge, edge * sizeof(float), field);
}

ferry_status option_region(const char *text, void *field)
{
    size_t n[MAX_NUMBERS];
    TRY(check_only_layout(field));
    if (read_numbers(text, "x:", n))
        return layout_spec_of_region(n[0], n[1], 1, n[2], field);
    if (read_numbers(text, "xx:", n))
        return layout_spec_of_region(n[0], n[1], n[2], n[3], field);
    return fail(FERRY_INVALID, "\"%s\" is not ROWBYTESxROWS[xSLICES]:PITCH, such as 64x1000:4K",
                text);
}

ferry_status option_blocks(const char *text, void *field)
{
    size_t n[MAX_NUMBERS];
    TRY(check_only_layout(field));
    if (!read_numbers(text, "x", n))
        return fail(FERRY_INVALID, "\"%s\" is not COUNTxSIZE, such as 4096x16K", text);
    return layout_spec_of_blocks(n[0], n[1], field);
}

ferry_status option_dtype(const char *text, void *field)
{
    for (ferry_type type = FERRY_TYPE_BF16; type <= FERRY_TYPE_FP32; type++) {
        if (strcmp(text, tensor_type_name(type)) == 0) {
            *(ferry_type *)field = type;
            return FERRY_OK;
        }
    }
    return fail(FERRY_INVALID, "\"%s\" is none of bf16, fp16 and fp32", text);
}

ferry_status option_compress(const char *text, void *field)
{
    static const char *const names[] = {
        [FERRY_COMPRESS_AUTO] = "auto", [FERRY_COMPRESS_ON] = "on", [FERRY_COMPRESS_OFF] = "off"};
    for (size_t mode = 0; mode < COUNT_OF(names); mode++) {
        if (strcmp(text, names[mode]) == 0) {
            *(compression_choice *)field = (compression_choice){true, (ferry_compression)mode};
            return FERRY_OK;
        }
    }
    return fail(FERRY_INVALID, "\"%s\" is none of auto, on and off", text);
}
