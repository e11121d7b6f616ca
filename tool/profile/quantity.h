/* Numbers as profilers, locales and spreadsheets write them: "1,234.5", "1.234,5", "12.3ms". */
#ifndef FERRY_TOOL_PROFILE_QUANTITY_H
#define FERRY_TOOL_PROFILE_QUANTITY_H

#include <stdbool.h>
#include <stddef.h>

typedef struct slice {
    const char *text;
    size_t length;
} slice;

typedef enum dimension { NO_UNIT, PERCENT, TIME, SIZE, RATE } dimension;

typedef struct unit_scale {
    dimension measures;
    double scale; /* to seconds or bytes */
} unit_scale;

/* `kilo` is what the tool means by KB: 1000 or 1024. NO_UNIT if `text` is not one. */
unit_scale unit_named(slice text, double kilo);

/* A number, with or without a unit. */
bool is_quantity(slice text);

/* '.' or ',' if this quantity proves it to be the decimal mark; otherwise 0. */
char decimal_mark_shown(slice text);

/*
 * In seconds or bytes, by its own unit or else by `scale`. `decimal_mark` decides only where the
 * text does not, as in "1,234"; 0 there means that the number is whole.
 */
double quantity_value(slice text, char decimal_mark, double scale, double kilo);

#endif
