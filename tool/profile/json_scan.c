#include "tool/profile/json_scan.h"

#include <string.h>

enum { DEEPEST = 128 };

static ferry_status refuse(const json_scanner *s, const char *expected)
{
    const char *name = lines_name(s->lines);
    if (s->finished)
        return fail_at(name, s->line.number, "it ends inside a JSON value");
    return fail_at(name, s->line.number, "the JSON is broken: expected %s", expected);
}

static ferry_status next_piece(json_scanner *s)
{
    TRY(lines_next(s->lines, &s->line));
    s->finished = !s->line.text;
    s->at = s->finished ? "" : s->line.text;
    return FERRY_OK;
}

ferry_status json_peek(json_scanner *s, char *next)
{
    for (s->at = s->at ? s->at : "";;) {
        while (*s->at == ' ' || *s->at == '\t')
            s->at++;
        *next = *s->at;
        if (*next || s->finished)
            return FERRY_OK;
        TRY(next_piece(s));
    }
}

static void keep(json_scanner *s, size_t *used, size_t length)
{
    size_t kept = min_size(length, JSON_TEXT_SIZE - 1 - *used);
    memcpy(s->text + *used, s->at, kept);
    *used += kept;
    s->text[*used] = '\0';
    s->at += length;
}

static ferry_status read_string(json_scanner *s)
{
    size_t used = 0;
    bool escaped = false;
    for (s->at++;;) {
        if (!*s->at) {
            TRY(next_piece(s));
            if (s->finished)
                return refuse(s, "a quote");
            continue;
        }
        /* Names are only shown, so of the escapes only quotes and slashes are resolved. */
        if (escaped)
            keep(s, &used, 1);
        keep(s, &used, strcspn(s->at, "\"\\"));
        escaped = *s->at == '\\';
        if (escaped && s->at[1] && !strchr("\"\\/", s->at[1]))
            keep(s, &used, 1);
        else if (*s->at && *s->at++ == '"')
            return FERRY_OK;
    }
}

static ferry_status read_bare_word(json_scanner *s)
{
    size_t used = 0;
    keep(s, &used, strcspn(s->at, " \t,:{}[]\""));
    while (!*s->at && !s->line.ended && !s->finished) {
        TRY(next_piece(s));
        keep(s, &used, strcspn(s->at, " \t,:{}[]\""));
    }
    return used && strchr("-0123456789tfniIN", s->text[0]) ? FERRY_OK : refuse(s, "a value");
}

static ferry_status read_member(json_scanner *s, bool keyed, json_visitor *visit, void *context)
{
    char key[32] = "";
    char next;
    if (keyed) {
        if (*s->at != '"')
            return refuse(s, "a key");
        TRY(read_string(s));
        memcpy(key, s->text, sizeof key - 1);
        TRY(json_peek(s, &next));
        if (next != ':')
            return refuse(s, "a colon");
        s->at++;
        TRY(json_peek(s, &next));
        if (s->values_are_optional && (next == ',' || next == '}'))
            return FERRY_OK;
    }
    return visit ? visit(s, key, context) : json_read_value(s, NULL, NULL);
}

static ferry_status read_members(json_scanner *s, char close, json_visitor *visit, void *context)
{
    char next;
    s->at++;
    TRY(json_peek(s, &next));
    while (next != close) {
        TRY(read_member(s, close == '}', visit, context));
        TRY(json_peek(s, &next));
        if (next == ',') {
            s->at++;
            TRY(json_peek(s, &next));
        } else if (next != close) {
            return refuse(s, "a comma or a closing bracket");
        }
    }
    s->at++;
    s->text[0] = '\0';
    return FERRY_OK;
}

ferry_status json_read_value(json_scanner *s, json_visitor *visit, void *context)
{
    char next;
    TRY(json_peek(s, &next));
    if (next == '"')
        return read_string(s);
    if (next != '{' && next != '[')
        return read_bare_word(s);
    if (s->depth == DEEPEST)
        return fail_at(lines_name(s->lines), s->line.number,
                       "the JSON nests deeper than the limit of %d", DEEPEST);
    s->depth++;
    ferry_status status = read_members(s, next == '{' ? '}' : ']', visit, context);
    s->depth--;
    return status;
}

size_t json_indent(const json_scanner *s)
{
    if (s->finished)
        return 0;
    size_t blanks = strspn(s->line.text, " ");
    return s->line.text + blanks == s->at ? blanks : 0;
}

ferry_status json_skip_object(json_scanner *s, size_t indent, bool *found)
{
    for (*found = false; !s->finished;) {
        if (strspn(s->line.text, " ") == indent && s->line.text[indent] == '}') {
            s->at = s->line.text + indent + 1;
            *found = true;
            break;
        }
        TRY(next_piece(s));
    }
    return FERRY_OK;
}
