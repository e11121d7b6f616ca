#include <ctype.h>
#include <string.h>

#include "base/util.h"
#include "tool/profile/table.h"
#include "tool/profile/vocabulary.h"

/* Bars frame Markdown's cells and those of nsys's "table" format. */
#define BLANKS " \t|\""

static slice trimmed(const char *start, const char *end)
{
    while (start < end && strchr(BLANKS, *start))
        start++;
    while (end > start && strchr(BLANKS, end[-1]))
        end--;
    return (slice){start, (size_t)(end - start)};
}

bool split_delimited(const char *line, const table *t, slice cells[MAX_CELLS], size_t *count)
{
    bool quoted = false;
    *count = 0;
    for (size_t i = 0; i < t->prefix_words; i++) {
        line += strspn(line, " ");
        line += strcspn(line, " ");
    }
    for (const char *at = line; *count < MAX_CELLS; at++) {
        quoted ^= *at == '"';
        if (*at && (quoted || *at != t->delimiter))
            continue;
        cells[(*count)++] = trimmed(line, at);
        if (!*at)
            break;
        line = at + 1;
    }
    return !quoted;
}

slice next_word(const char **at, bool wide)
{
    const char *start = *at + strspn(*at, BLANKS);
    const char *end = start + strcspn(start, BLANKS);
    while (wide && end[0] == ' ' && !strchr(BLANKS, end[1]))
        end += 1 + strcspn(end + 1, BLANKS);
    *at = end;
    return (slice){start, (size_t)(end - start)};
}

static void set_name(table_row *row, slice name)
{
    size_t length = min_size(name.length, ROW_NAME_SIZE - 1);
    if (length)
        memcpy(row->name, name.text, length);
    row->name[length] = '\0';
    row->cells[COLUMN_NAME] = name;
}

static void name_by_rest(table_row *row, const char *rest)
{
    set_name(row, trimmed(rest, rest + strlen(rest)));
}

static void learn_decimal_mark(table *t, slice number)
{
    char shown = decimal_mark_shown(number);
    if (shown)
        t->decimal_mark = shown;
}

static bool is_trace(const table *t)
{
    return t->kind == TABLE_TRACE || t->kind == TABLE_CALL_TRACE;
}

static bool has_needed_numbers(const table *t, const table_row *row)
{
    const slice *cells = row->cells;
    if (is_trace(t))
        return is_quantity(cells[COLUMN_START]) && is_quantity(cells[COLUMN_DURATION]);
    return is_quantity(cells[COLUMN_COUNT]) &&
           is_quantity(cells[t->kind == TABLE_COPY_SIZES ? COLUMN_BYTES : COLUMN_TIME]);
}

/* Such as "12." or "3.5m", at the end of the line. */
static bool is_cut_number(slice word)
{
    return !word.text[word.length] && isdigit((unsigned char)word.text[0]) &&
           strspn(word.text, "0123456789.,") + 1 >= word.length;
}

static bool is_start_of_row(slice first)
{
    static const char label[] = "GPU activities";
    return first.length > 0 &&
           (is_cut_number(first) ||
            strncmp(first.text, label, min_size(first.length, strlen(label))) == 0);
}

static row_state read_delimited(const char *line, table *t, table_row *row)
{
    slice cells[MAX_CELLS];
    size_t count;
    bool closed = split_delimited(line, t, cells, &count);
    bool started = false;
    for (size_t i = 0; i < min_size(count, t->column_count); i++) {
        column role = t->columns[i];
        row->cells[role] = cells[i];
        if (role != COLUMN_OTHER && role <= COLUMN_STATISTIC && is_quantity(cells[i])) {
            started = true;
            learn_decimal_mark(t, cells[i]);
        }
    }
    slice name = row->cells[COLUMN_NAME];
    if (!started)
        return is_start_of_row(cells[0]) ? ROW_CUT : ROW_NONE;
    if (!closed || name.length == 0 || !has_needed_numbers(t, row))
        return ROW_CUT;
    if (is_quantity(name))
        return ROW_CROWDED;
    /* A name that is last may hold the delimiter without quotes. */
    if (t->columns[t->column_count - 1] == COLUMN_NAME && strchr(name.text, '('))
        name_by_rest(row, name.text);
    else
        set_name(row, name);
    return ROW_WHOLE;
}

/* Moves to the first number, past a log's prefix and nvprof's label, which becomes the type. */
static bool skip_prefix(const char **line, table_row *row)
{
    const char *at = *line;
    for (size_t words = 0; words < MAX_PREFIX_WORDS; words++) {
        slice word = next_word(&at, false);
        if (word.length && !is_quantity(word) && !is_cut_number(word))
            continue;
        if (word.length == 0)
            break;
        row->cells[COLUMN_TYPE] = trimmed(*line, word.text);
        *line = word.text;
        return true;
    }
    return false;
}

static size_t take_numbers(const char **line, bool wide, slice numbers[MAX_CELLS])
{
    size_t count = 0;
    for (const char *at = *line; count < MAX_CELLS; *line = at) {
        slice word = next_word(&at, wide);
        if (!is_quantity(word))
            break;
        numbers[count++] = word;
    }
    return count;
}

/* Tells a cut row from a line such as "3 tests passed". `rest` follows its numbers. */
static row_state state_of_short_row(size_t numbers, const char *rest)
{
    slice word = next_word(&rest, false);
    return numbers >= 3 || word.length == 0 || isdigit((unsigned char)word.text[0]) ? ROW_CUT
                                                                                    : ROW_NONE;
}

static row_state read_aligned_summary(const char *line, table *t, table_row *row)
{
    slice numbers[MAX_CELLS];
    const char *rest = line;
    size_t count = take_numbers(&rest, false, numbers);
    if (count != t->numbers) {
        /* Spaces may group digits, or come before a unit. */
        row_state otherwise = count > t->numbers ? ROW_CROWDED : state_of_short_row(count, rest);
        rest = line;
        count = take_numbers(&rest, true, numbers);
        if (count != t->numbers)
            return otherwise;
    }
    for (size_t i = 0, used = 0; i < t->column_count && used < count; i++) {
        if (t->columns[i] == COLUMN_OTHER || t->columns[i] > COLUMN_STATISTIC)
            continue;
        learn_decimal_mark(t, numbers[used]);
        row->cells[t->columns[i]] = numbers[used++];
    }
    const char *after_category = rest;
    slice category = next_word(&after_category, false);
    if (t->kind == TABLE_COMBINED &&
        (strncmp(category.text, "CUDA_", 5) == 0 || strncmp(category.text, "MEMORY_", 7) == 0)) {
        row->cells[COLUMN_TYPE] = category;
        rest = after_category;
    }
    name_by_rest(row, rest);
    return row->name[0] ? ROW_WHOLE : ROW_CUT;
}

static bool is_filler(slice word)
{
    return word.length > 0 && strspn(word.text, "-0123456789()") >= word.length;
}

/* Skips the launch's shape. Of a copy's numbers, the last two are its size and its rate. */
static void take_measures(const char **line, table *t, table_row *row)
{
    slice last = {0};
    for (const char *at = *line;; *line = at) {
        slice word = next_word(&at, false);
        if (is_quantity(word)) {
            learn_decimal_mark(t, word);
            row->cells[COLUMN_BYTES] = last;
            last = word;
        } else if (!is_filler(word)) {
            return;
        }
    }
}

static void take_memory_kinds(const char **line, table_row *row)
{
    for (column role = COLUMN_SRC_MEMORY; role <= COLUMN_DST_MEMORY; role++) {
        const char *at = *line;
        slice word = next_word(&at, false);
        if (!memory_named(word.text) && !is_filler(word) && strncmp(word.text, "Unknown", 7) != 0)
            return;
        row->cells[role] = word;
        *line = at + (strncmp(at, " Static", 7) == 0 ? 7 : 0);
    }
}

/* Takes "Tesla K80 (0)", or a name that nvprof has cut before its number, and the ids after it. */
static bool take_device(const char **line, table_row *row, column role)
{
    const char *at = *line;
    slice device = next_word(&at, true);
    for (const char *end = device.text; end < at;) {
        slice word = next_word(&end, false);
        if (word.text[0] == '[' || (word.text[0] != '(' && memchr(word.text, '(', word.length)))
            return false;
        if (word.text[0] == '(' && is_filler(word))
            at = end;
    }
    device.length = (size_t)(at - device.text);
    const char *after = at;
    slice context = next_word(&after, false);
    if (!is_filler(context))
        return false;
    row->cells[role] = device;
    if (role == COLUMN_DEVICE)
        row->cells[COLUMN_CONTEXT] = context;
    do
        *line = after;
    while (is_filler(next_word(&after, false)));
    return true;
}

/* A migration has no context, and nvprof puts its size and its address before its name. */
static void take_migration(const char **line, const table *t, table_row *row)
{
    const char *name = strstr(*line, "[Unified Memory ");
    name = name ? name : strstr(*line, "[CUDA Unified Memory ");
    if (!name)
        return;
    for (slice cell; (cell = next_word(line, false)).text < name;) {
        if (is_quantity(cell) && t->from_nvprof)
            row->cells[COLUMN_BYTES] = cell;
        else if (cell.text[cell.length - 1] == ')')
            row->cells[COLUMN_DEVICE] = cell;
    }
    *line = name;
}

static bool has_column(const table *t, column role)
{
    for (size_t i = 0; i < t->column_count; i++)
        if (t->columns[i] == role)
            return true;
    return false;
}

/*
 * The cells of an aligned trace may be blank or hold spaces, and pasting shifts them, so each is
 * recognised by its content.
 */
static row_state read_aligned_trace(const char *line, table *t, table_row *row)
{
    row->cells[COLUMN_START] = next_word(&line, false);
    learn_decimal_mark(t, row->cells[COLUMN_START]);
    row->cells[COLUMN_DURATION] = next_word(&line, false);
    slice duration = row->cells[COLUMN_DURATION];
    if (!is_quantity(duration) && !is_filler(duration))
        return duration.length == 0 || isdigit((unsigned char)duration.text[0]) ? ROW_CUT
                                                                                : ROW_NONE;
    const char *measures = line;
    slice first = next_word(&measures, false);
    bool has_shape = strspn(first.text, "(0123456789,") >= first.length;
    take_measures(&line, t, row);
    take_memory_kinds(&line, row);
    for (column role = COLUMN_DEVICE; role <= COLUMN_DST_DEVICE; role++)
        if (!take_device(&line, row, role))
            break;
    take_migration(&line, t, row);
    name_by_rest(row, line);
    /* People trim the columns of a wide table, and then only a launch's shape marks a row. */
    bool trimmed_kernel = !has_column(t, COLUMN_DEVICE) && has_shape &&
                          row->cells[COLUMN_BYTES].length && !row->cells[COLUMN_SRC_MEMORY].length;
    bool placed = row->cells[COLUMN_DEVICE].length || t->kind == TABLE_CALL_TRACE ||
                  strpbrk(row->name, "[") || is_api_call(row->name);
    row->is_plain = trimmed_kernel && !placed;
    return row->name[0] && (placed || trimmed_kernel) ? ROW_WHOLE : ROW_CUT;
}

row_state table_read_row(const char *line, table *t, table_row *row)
{
    memset(row->cells, 0, sizeof row->cells);
    row->is_plain = false;
    if (t->delimiter) {
        row_state state = read_delimited(line, t, row);
        if (state == ROW_WHOLE || t->delimiter != '\t')
            return state;
        memset(row->cells, 0, sizeof row->cells);
    }
    if (!skip_prefix(&line, row))
        return strstr(line, "GPU activities:") ? ROW_CUT : ROW_NONE;
    return is_trace(t) ? read_aligned_trace(line, t, row) : read_aligned_summary(line, t, row);
}

double table_value(const table *t, const table_row *row, column role)
{
    if (!is_quantity(row->cells[role]))
        return 0;
    double scale = t->scales[role];
    if (role == COLUMN_COUNT || role == COLUMN_PERCENT || role == COLUMN_CONTEXT)
        scale = 1;
    else if (scale == 0 && role == COLUMN_BYTES) /* the oldest nsys states no units */
        scale = t->kind == TABLE_TRACE && !t->from_nvprof ? 1 : 1024;
    else if (scale == 0)
        scale = 1e-9;
    char mark = t->decimal_mark;
    if (role == COLUMN_COUNT || (scale == 1e-9 && !t->from_nvprof))
        mark = 0;
    else if (!mark)
        mark = t->delimiter == ';' && memchr(row->cells[role].text, ',', row->cells[role].length)
                   ? ','
                   : '.';
    return quantity_value(row->cells[role], mark, scale, table_kilo(t));
}

bool table_knows_unit(const table *t, const table_row *row, column role)
{
    slice cell = row->cells[role];
    return !t->from_nvprof || t->scales[role] != 0 || !is_quantity(cell) ||
           cell.text[cell.length - 1] == 's';
}
