/*
 * JSON a token at a time, for files too large for Jansson, which builds a whole value in memory.
 * It also passes what PyTorch writes and the standard forbids: "inf", and bytes that are not UTF-8.
 */
#ifndef FERRY_TOOL_PROFILE_JSON_SCAN_H
#define FERRY_TOOL_PROFILE_JSON_SCAN_H

#include "tool/common/lines.h"

#include <stdbool.h>

enum { JSON_TEXT_SIZE = 256 };

typedef struct json_scanner {
    line_reader *lines; /* zero the rest */
    text_line line;
    const char *at;
    size_t depth;
    bool finished;
    char text[JSON_TEXT_SIZE]; /* the last key or plain value, cut if longer */
    bool values_are_optional;  /* a key without a value then passes, and no visitor sees it */
} json_scanner;

/* Must read one whole value. Inside an object, `key` is the member's; in an array it is "". */
typedef ferry_status json_visitor(json_scanner *s, const char *key, void *context);

/* The first character of the next token, or 0 at the end of the file. */
ferry_status json_peek(json_scanner *s, char *next);

/*
 * Reads a value. A string or a number is left in `text`. Each member of an object or an array goes
 * to `visit`, or is skipped if that is NULL.
 */
ferry_status json_read_value(json_scanner *s, json_visitor *visit, void *context);

/* After json_peek(): how far the next value is indented; 0 unless it is first on its line. */
size_t json_indent(const json_scanner *s);

/* After a fault: moves past the brace that closes an object with this indent, or to the end. */
ferry_status json_skip_object(json_scanner *s, size_t indent, bool *found);

#endif
