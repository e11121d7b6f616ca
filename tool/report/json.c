#include "tool/report/json.h"

#include "base/error.h"
#include "tool/report/terminal.h"

enum { FORMAT_VERSION = 1, SIGNIFICANT_DIGITS = 6 };

json_t *json_untrusted(const char *text)
{
    json_t *string = json_string(text);
    return string ? string : json_string(terminal_safe(text).text);
}

static void discard(json_t **container)
{
    json_decref(*container);
    *container = NULL;
}

void json_push(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0)
        discard(array);
}

void json_put(json_t **object, const char *key, json_t *item)
{
    if (json_object_set_new(*object, key, item) != 0)
        discard(object);
}

ferry_status json_print(json_t *body)
{
    return json_print_to(stdout, body);
}

ferry_status json_print_to(FILE *stream, json_t *body)
{
    json_t *whole = json_pack("{s:i}", "format", FORMAT_VERSION);
    ferry_status status = FERRY_OK;
    size_t style = JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(SIGNIFICANT_DIGITS);
    if (json_object_update(whole, body) != 0)
        status = fail(FERRY_NO_MEMORY, "no memory for the JSON output");
    else if (json_dumpf(whole, stream, style) != 0 || fputc('\n', stream) == EOF)
        status = fail(FERRY_SYSTEM_ERROR, "cannot write the JSON output");
    json_decref(whole);
    json_decref(body);
    return status;
}
