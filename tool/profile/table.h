/* The tables of nvprof and `nsys stats`, aligned or delimited: their headers and their rows. */
#ifndef FERRY_TOOL_PROFILE_TABLE_H
#define FERRY_TOOL_PROFILE_TABLE_H

#include "tool/profile/profile.h"
#include "tool/profile/quantity.h"

enum { MAX_CELLS = 48, ROW_NAME_SIZE = 512, MAX_PREFIX_WORDS = 8 };

typedef enum column {
    COLUMN_OTHER,
    COLUMN_PERCENT,
    COLUMN_TIME,
    COLUMN_COUNT,
    COLUMN_BYTES,
    COLUMN_START,
    COLUMN_DURATION,
    COLUMN_STATISTIC, /* a number that is not needed */
    COLUMN_DIMENSIONS,
    COLUMN_TYPE,
    COLUMN_NAME,
    COLUMN_SRC_MEMORY,
    COLUMN_DST_MEMORY,
    COLUMN_DEVICE,
    COLUMN_SRC_DEVICE,
    COLUMN_DST_DEVICE,
    COLUMN_CONTEXT,
    COLUMN_STREAM,
    COLUMN_FOREIGN, /* found only in tables that are not about the GPU's work */
    COLUMN_ROLES
} column;

typedef enum table_kind {
    TABLE_NONE,
    TABLE_FOREIGN,
    TABLE_NVPROF, /* GPU activities, API calls or both */
    TABLE_CALLS,
    TABLE_KERNELS,
    TABLE_KERNELS_BY_GRID,
    TABLE_COPY_TIMES,
    TABLE_COPY_SIZES,
    TABLE_COMBINED, /* kernels and copies, with a category */
    TABLE_TRACE,
    TABLE_CALL_TRACE,
    TABLE_KINDS
} table_kind;

typedef struct table {
    table_kind kind;
    bool from_nvprof;
    char delimiter;      /* 0 if blanks separate the cells */
    char decimal_mark;   /* 0 until a number shows it */
    size_t numbers;      /* in an aligned summary's row, before the name */
    size_t prefix_words; /* that a log puts before each delimited line */
    column columns[MAX_CELLS];
    size_t column_count;
    double scales[COLUMN_ROLES]; /* 0 where no unit is stated */
} table;

typedef struct table_row {
    slice cells[COLUMN_ROLES]; /* empty where the row has none */
    char name[ROW_NAME_SIZE];
    bool is_plain; /* only numbers and a name, as a program's own line may be too */
} table_row;

typedef enum row_state {
    ROW_NONE,
    ROW_WHOLE,
    ROW_CUT,     /* it starts as a row does, and stops */
    ROW_CROWDED, /* it has more numbers than the table has columns */
} row_state;

/* Cells are trimmed and lose their quotes. False if the line ends inside quotes. */
bool split_delimited(const char *line, const table *t, slice cells[MAX_CELLS], size_t *count);

/* Takes the next word; empty at the end. With `wide`, only two blanks or more end it. */
slice next_word(const char **at, bool wide);

/* True if `line` is a header, which then replaces `*t`. */
bool table_read_header(const char *line, table *t);

/* True if `line` is nvprof's row of units, which `*t` then takes. */
bool table_read_units(const char *line, table *t);

/* The table that a row without a header most likely comes from, if its shape tells. */
bool table_guess(const char *line, table *t);

/* The row's cells point into `line`. */
row_state table_read_row(const char *line, table *t, table_row *row);

/* In seconds, bytes, percent or items; 0 for an empty cell. */
double table_value(const table *t, const table_row *row, column role);

/* Whether its unit is stated, or is the only one that the tool uses. */
bool table_knows_unit(const table *t, const table_row *row, column role);

static inline double table_kilo(const table *t)
{
    return t->from_nvprof ? 1024 : 1000;
}

#endif
