#include "tool/profile/quantity.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

enum { MAX_NUMBER = 40, MAX_UNIT = 7 };

static bool slice_is(slice text, const char *word)
{
    return text.length == strlen(word) && strncasecmp(text.text, word, text.length) == 0;
}

static unit_scale size_unit(slice text, double kilo)
{
    static const char prefixes[] = "KMGT";
    const char *prefix = strchr(prefixes, toupper((unsigned char)text.text[0]));
    double power = prefix ? (double)(prefix - prefixes + 1) : 0;
    slice rest = prefix ? (slice){text.text + 1, text.length - 1} : text;
    if (slice_is(rest, "B") || slice_is(rest, "iB"))
        return (unit_scale){SIZE, pow(rest.length == 1 ? kilo : 1024, power)};
    bool rate = slice_is(rest, "B/s") || slice_is(rest, "iB/s") || slice_is(rest, "Bps");
    return (unit_scale){rate ? RATE : NO_UNIT, 1};
}

unit_scale unit_named(slice text, double kilo)
{
    static const struct {
        const char *name;
        unit_scale unit;
    } units[] = {{"%", {PERCENT, 1}},       {"ns", {TIME, 1e-9}},      {"us", {TIME, 1e-6}},
                 {"ms", {TIME, 1e-3}},      {"s", {TIME, 1}},          {"sec", {TIME, 1}},
                 {"nsec", {TIME, 1e-9}},    {"usec", {TIME, 1e-6}},    {"msec", {TIME, 1e-3}},
                 {"\u00B5s", {TIME, 1e-6}}, {"\u03BCs", {TIME, 1e-6}}, {"ks", {TIME, 1e3}}};
    if (text.length == 0 || text.length > MAX_UNIT)
        return (unit_scale){NO_UNIT, 1};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (slice_is(text, units[i].name))
            return units[i].unit;
    return size_unit(text, kilo);
}

static bool digit_at(slice text, size_t at)
{
    return at < text.length && isdigit((unsigned char)text.text[at]);
}

/* Digits, and the marks between them. */
static size_t mantissa_length(slice text)
{
    size_t at = 0;
    while (digit_at(text, at) ||
           (at > 0 && digit_at(text, at + 1) && strchr(".,' ", text.text[at])))
        at++;
    return at;
}

static size_t number_length(slice text)
{
    size_t at = mantissa_length(text);
    if (at == 0 || at + 2 > text.length || tolower((unsigned char)text.text[at]) != 'e')
        return at;
    size_t end = at + 1 + (text.text[at + 1] == '+' || text.text[at + 1] == '-');
    if (!digit_at(text, end))
        return at;
    for (size_t digits = 0; digits < 2 && digit_at(text, end); digits++)
        end++;
    return end;
}

static slice suffix_of(slice text)
{
    size_t at = number_length(text);
    at += at < text.length && text.text[at] == ' ';
    return (slice){text.text + at, text.length - at};
}

bool is_quantity(slice text)
{
    if (!digit_at(text, 0) || text.length >= MAX_NUMBER)
        return false;
    slice suffix = suffix_of(text);
    return suffix.length == 0 || unit_named(suffix, 1).measures != NO_UNIT;
}

char decimal_mark_shown(slice text)
{
    size_t length = mantissa_length(text);
    size_t marks = 0;
    size_t last = 0;
    bool mixed = false;
    for (size_t at = 0; at < length; at++) {
        if (text.text[at] != '.' && text.text[at] != ',')
            continue;
        mixed |= marks > 0 && text.text[at] != text.text[last];
        last = at;
        marks++;
    }
    if (marks == 0)
        return 0;
    if (marks > 1 && !mixed)
        return text.text[last] == '.' ? ',' : '.';
    /* A number with a unit or an exponent is never grouped. */
    bool may_group =
        !mixed && length == text.length && length - last == 4 && last <= 3 && text.text[0] != '0';
    if (may_group)
        return 0;
    return text.text[last];
}

double quantity_value(slice text, char decimal_mark, double scale, double kilo)
{
    char shown = decimal_mark_shown(text);
    int mark = shown ? shown : decimal_mark;
    char plain[MAX_NUMBER];
    size_t used = 0;
    size_t length = min_size(number_length(text), MAX_NUMBER - 1);
    for (size_t at = 0; at < length; at++) {
        if (text.text[at] == mark)
            plain[used++] = '.';
        else if (!strchr(".,' ", text.text[at]))
            plain[used++] = text.text[at];
    }
    plain[used] = '\0';
    unit_scale own = unit_named(suffix_of(text), kilo);
    return strtod(plain, NULL) * (own.measures == NO_UNIT ? scale : own.scale);
}
