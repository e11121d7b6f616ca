#include <ctype.h>
#include <string.h>

#include "base/util.h"
#include "tool/profile/table.h"

enum { MAX_HEADER = 2048, MIN_KNOWN_COLUMNS = 3, FEWEST_NUMBERS = 6 };

/*
 * Titles match by prefix, so a longer one precedes any title that it starts with. `implies` is the
 * kind of summary table that has this column.
 */
static const struct title {
    const char *text;
    column role;
    table_kind implies;
} titles[] = {
    {"Total Time", COLUMN_TIME, TABLE_NONE},     {"Time", COLUMN_TIME, TABLE_NONE},
    {"Total", COLUMN_BYTES, TABLE_NONE},         {"Num Calls", COLUMN_COUNT, TABLE_CALLS},
    {"Calls", COLUMN_COUNT, TABLE_NVPROF},       {"Instances", COLUMN_COUNT, TABLE_KERNELS},
    {"Count", COLUMN_COUNT, TABLE_COPY_TIMES},   {"Operations", COLUMN_COUNT, TABLE_COPY_TIMES},
    {"Avg", COLUMN_STATISTIC, TABLE_NONE},       {"Average", COLUMN_STATISTIC, TABLE_NONE},
    {"Med", COLUMN_STATISTIC, TABLE_NONE},       {"Median", COLUMN_STATISTIC, TABLE_NONE},
    {"Min", COLUMN_STATISTIC, TABLE_NONE},       {"Minimum", COLUMN_STATISTIC, TABLE_NONE},
    {"Max", COLUMN_STATISTIC, TABLE_NONE},       {"Maximum", COLUMN_STATISTIC, TABLE_NONE},
    {"StdDev", COLUMN_STATISTIC, TABLE_NONE},    {"GridXYZ", COLUMN_DIMENSIONS, TABLE_NONE},
    {"BlockXYZ", COLUMN_DIMENSIONS, TABLE_NONE}, {"Type", COLUMN_TYPE, TABLE_NONE},
    {"Category", COLUMN_TYPE, TABLE_NONE},       {"Name", COLUMN_NAME, TABLE_NONE},
    {"Operation", COLUMN_NAME, TABLE_NONE},      {"Start", COLUMN_START, TABLE_NONE},
    {"Duration", COLUMN_DURATION, TABLE_NONE},   {"Grid Size", COLUMN_OTHER, TABLE_NONE},
    {"Block Size", COLUMN_OTHER, TABLE_NONE},    {"Size", COLUMN_BYTES, TABLE_NONE},
    {"Bytes", COLUMN_BYTES, TABLE_NONE},         {"SrcMemType", COLUMN_SRC_MEMORY, TABLE_NONE},
    {"SrcMemKd", COLUMN_SRC_MEMORY, TABLE_NONE}, {"DstMemType", COLUMN_DST_MEMORY, TABLE_NONE},
    {"DstMemKd", COLUMN_DST_MEMORY, TABLE_NONE}, {"Device", COLUMN_DEVICE, TABLE_NONE},
    {"Src Dev", COLUMN_SRC_DEVICE, TABLE_NONE},  {"Dst Dev", COLUMN_DST_DEVICE, TABLE_NONE},
    {"Context", COLUMN_CONTEXT, TABLE_NVPROF},   {"Ctx", COLUMN_CONTEXT, TABLE_NONE},
    {"Stream", COLUMN_STREAM, TABLE_NVPROF},     {"Strm", COLUMN_STREAM, TABLE_NONE},
    {"Range", COLUMN_FOREIGN, TABLE_NONE},       {"NVTX", COLUMN_FOREIGN, TABLE_NONE},
    {"Style", COLUMN_FOREIGN, TABLE_NONE},       {"Source", COLUMN_FOREIGN, TABLE_NONE},
    {"Metric", COLUMN_FOREIGN, TABLE_NONE},      {"Event", COLUMN_FOREIGN, TABLE_NONE},
};

typedef struct header {
    table table;
    size_t known;
    size_t with_role[COLUMN_ROLES];
    table_kind implied;
    bool total_time;
} header;

static size_t title_length(slice text, const char *title)
{
    size_t length = strlen(title);
    if (length > text.length || (length < text.length && isalnum((unsigned char)text.text[length])))
        return 0;
    for (size_t i = 0; i < length; i++) {
        int found = text.text[i] == '_' ? ' ' : tolower((unsigned char)text.text[i]);
        if (found != tolower((unsigned char)title[i]))
            return 0;
    }
    return length;
}

/* Takes a unit in brackets, such as " (ns)", from `at`. */
static unit_scale take_unit(slice text, size_t *at)
{
    size_t open = *at + (*at < text.length && text.text[*at] == ' ');
    const char *close = open < text.length && text.text[open] == '('
                            ? memchr(text.text + open, ')', text.length - open)
                            : NULL;
    if (!close)
        return (unit_scale){NO_UNIT, 1};
    *at = (size_t)(close - text.text) + 1;
    return unit_named((slice){text.text + open + 1, *at - open - 2}, 1000);
}

static void add_column(header *h, column role)
{
    if (h->table.column_count < MAX_CELLS)
        h->table.columns[h->table.column_count++] = role;
    h->with_role[role]++;
    h->table.numbers += role == COLUMN_DIMENSIONS ? 3 : role && role <= COLUMN_STATISTIC;
}

/* Adds the column whose title `text` starts with, or with `whole` is. Gives its length, or 0. */
static size_t take_title(header *h, slice text, bool whole)
{
    for (const struct title *title = titles; title < titles + COUNT_OF(titles); title++) {
        size_t length = title_length(text, title->text);
        if (length == 0)
            continue;
        unit_scale stated = take_unit(text, &length);
        if (whole && length < text.length && title->role != COLUMN_FOREIGN)
            continue;
        /* With a unit in each cell, nsys heads the percentage "Time" and the time "Total Time". */
        if (title == titles && h->with_role[COLUMN_TIME] && !h->with_role[COLUMN_PERCENT] &&
            h->table.columns[h->table.column_count - 1] == COLUMN_TIME)
            h->table.columns[h->table.column_count - 1] = COLUMN_PERCENT;
        column role = stated.measures == PERCENT ? COLUMN_PERCENT : title->role;
        if (stated.measures != NO_UNIT)
            h->table.scales[role] = stated.scale;
        add_column(h, role);
        h->implied = title->implies ? title->implies : h->implied;
        h->total_time |= title == titles;
        h->known++;
        return length;
    }
    return 0;
}

static void read_delimited(const char *line, header *h)
{
    slice cells[MAX_CELLS];
    size_t count;
    header trial = *h;
    for (; trial.table.prefix_words <= MAX_PREFIX_WORDS; trial.table.prefix_words++) {
        split_delimited(line, &trial.table, cells, &count);
        if (take_title(&trial, cells[0], true)) {
            h->table.prefix_words = trial.table.prefix_words;
            break;
        }
        if (!memchr(cells[0].text, ' ', cells[0].length))
            break;
    }
    split_delimited(line, &h->table, cells, &count);
    for (size_t i = 0; i < count; i++)
        if (!take_title(h, cells[i], true))
            add_column(h, COLUMN_OTHER);
}

static void read_aligned(const char *line, header *h)
{
    const char *end = line + strlen(line);
    for (slice word; (word = next_word(&line, false)).length;) {
        size_t length = take_title(h, (slice){word.text, (size_t)(end - word.text)}, false);
        if (length)
            line = word.text + length;
        else if (h->known) /* words before the first title are a log's prefix */
            add_column(h, COLUMN_OTHER);
    }
}

static table_kind kind_of(const header *h)
{
    const size_t *has = h->with_role;
    if (has[COLUMN_FOREIGN] || has[COLUMN_NAME] != 1)
        return TABLE_FOREIGN;
    if (has[COLUMN_START] && has[COLUMN_DURATION]) {
        if (has[COLUMN_BYTES] || has[COLUMN_STREAM] || has[COLUMN_DEVICE])
            return TABLE_TRACE;
        return TABLE_CALL_TRACE;
    }
    if (has[COLUMN_COUNT] != 1 || (has[COLUMN_OTHER] && !h->table.delimiter))
        return TABLE_FOREIGN;
    if (has[COLUMN_BYTES])
        return has[COLUMN_TIME] ? TABLE_FOREIGN : TABLE_COPY_SIZES;
    if (!has[COLUMN_TIME])
        return TABLE_FOREIGN;
    if (h->implied == TABLE_NVPROF)
        return h->total_time ? TABLE_CALLS : TABLE_NVPROF;
    if (has[COLUMN_TYPE])
        return TABLE_COMBINED;
    return has[COLUMN_DIMENSIONS] ? TABLE_KERNELS_BY_GRID : h->implied;
}

bool table_read_header(const char *line, table *t)
{
    static const char delimiters[] = {',', ';', '\t', 0};
    if (strnlen(line, MAX_HEADER) == MAX_HEADER ||
        !(strcasestr(line, "Name") || strcasestr(line, "Operation") || strcasestr(line, "Total")))
        return false;
    for (size_t i = 0; i < COUNT_OF(delimiters); i++) {
        header h = {.table = {.delimiter = delimiters[i], .decimal_mark = t->decimal_mark}};
        if (delimiters[i] == '\t' && strstr(line, "  "))
            continue; /* an aligned table in which an editor has put tabs */
        if (delimiters[i])
            read_delimited(line, &h);
        else
            read_aligned(line, &h);
        if (h.known < MIN_KNOWN_COLUMNS || h.with_role[COLUMN_OTHER] > 4 * h.known)
            continue;
        *t = h.table;
        t->kind = kind_of(&h);
        t->from_nvprof = h.implied == TABLE_NVPROF && !h.total_time;
        return true;
    }
    return false;
}

/*
 * In an aligned table, the row of units does not line up with the titles, but its order is fixed.
 */
static column column_of_unit(const table *t, dimension measures, size_t earlier_times)
{
    if (measures == SIZE)
        return COLUMN_BYTES;
    if (measures != TIME)
        return COLUMN_OTHER;
    if (t->kind == TABLE_NVPROF)
        return earlier_times == 0 ? COLUMN_TIME : COLUMN_OTHER;
    return earlier_times == 0 ? COLUMN_START : COLUMN_DURATION;
}

bool table_read_units(const char *line, table *t)
{
    slice cells[MAX_CELLS];
    size_t count = 0;
    if (t->delimiter)
        split_delimited(line, t, cells, &count);
    else
        while (count < MAX_CELLS && (cells[count] = next_word(&line, false)).length)
            count++;
    table with_units = *t;
    size_t times = 0;
    for (size_t i = 0; i < count; i++) {
        unit_scale stated = unit_named(cells[i], table_kilo(t));
        if (cells[i].length == 0 || (t->delimiter && t->columns[i] == COLUMN_OTHER))
            continue;
        if (stated.measures == NO_UNIT)
            return false;
        column role = t->delimiter ? t->columns[i] : column_of_unit(t, stated.measures, times);
        with_units.scales[role] = stated.scale;
        times += stated.measures == TIME;
    }
    if (times)
        *t = with_units;
    return times > 0;
}

static size_t numbers_in(const char *line)
{
    size_t count = 0;
    for (const char *at = line; *at; at++)
        count += isdigit((unsigned char)*at) && (at == line || strchr(" \t,|", at[-1]));
    return count;
}

/* A row of sizes has as many numbers as one of times, but its third is no count. */
static bool fits(const char *line, table *t)
{
    table_row row;
    if (table_read_row(line, t, &row) != ROW_WHOLE || !table_knows_unit(t, &row, COLUMN_TIME))
        return false;
    slice count = row.cells[COLUMN_COUNT];
    return !memchr(count.text, '.', count.length) && !decimal_mark_shown(count) &&
           table_value(t, &row, COLUMN_PERCENT) <= 100;
}

bool table_guess(const char *line, table *t)
{
    static const char *const usual[] = {
        "Time(%) Time Calls Avg Min Max Name", "Time(%),Time,Calls,Avg,Min,Max,Name",
        "Time(%) Total Time Instances Avg Med Min Max StdDev Category Operation",
        "Time(%) Total Time Instances Avg Min Max StdDev Category Operation"};
    if (!strchr(line, '%') && !strstr(line, "[CUDA ") && !strstr(line, "Kernel"))
        return false;
    if (numbers_in(line) < FEWEST_NUMBERS)
        return false; /* such as a progress bar, of which a log may hold millions */
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        table guess = {0};
        if (table_read_header(usual[i], &guess) && fits(line, &guess)) {
            *t = guess;
            return true;
        }
    }
    return false;
}
