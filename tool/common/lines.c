#include "tool/common/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

#define BLOCK_SIZE (64 * KIB)
enum { MAX_CHARACTER = 4, REPLACEMENT_CHARACTER = 0xFFFD };

typedef enum encoding { UNDECIDED, UTF8, UTF16_LITTLE, UTF16_BIG } encoding;

struct line_reader {
    FILE *stream;
    bool owns_stream;
    const char *name;
    size_t size_limit;
    size_t size_read;
    encoding coding;
    unsigned high_surrogate;
    bool after_cr;
    size_t number;
    size_t at, end; /* the unread part of `block` */
    unsigned char block[BLOCK_SIZE];
    char line[MAX_LINE + 2 * MAX_CHARACTER];
};

static ferry_status too_large(const char *name, size_t limit)
{
    return fail(FERRY_BAD_FILE, "%s: it is larger than the limit of %s", name,
                text_of_size(limit).text);
}

ferry_status lines_open_stream(FILE *stream, const char *name, size_t size_limit, line_reader **out)
{
    line_reader *reader = malloc(sizeof *reader);
    if (!reader)
        return fail(FERRY_NO_MEMORY, "no memory to read %s", name);
    memset(reader, 0, offsetof(line_reader, block));
    reader->stream = stream;
    reader->name = name;
    reader->size_limit = size_limit;
    reader->number = 1;
    *out = reader;
    return FERRY_OK;
}

ferry_status lines_open(const char *path, size_t size_limit, line_reader **out)
{
    if (strcmp(path, "-") == 0)
        return lines_open_stream(stdin, "stdin", size_limit, out);
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return fail(FERRY_NOT_FOUND, "cannot open %s: %s", path, strerror(errno));
    struct stat about;
    bool oversized = fstat(fileno(stream), &about) == 0 && S_ISREG(about.st_mode) &&
                     (uintmax_t)about.st_size > size_limit;
    ferry_status status =
        oversized ? too_large(path, size_limit) : lines_open_stream(stream, path, size_limit, out);
    if (status == FERRY_OK)
        (*out)->owns_stream = true;
    else
        fclose(stream);
    return status;
}

const char *lines_name(const line_reader *reader)
{
    return reader->name;
}

void lines_close(line_reader *reader)
{
    if (reader && reader->owns_stream)
        fclose(reader->stream);
    free(reader);
}

/* Without a mark, UTF-16 shows in the zero half of each ASCII character. */
static encoding detect_encoding(const unsigned char *start, size_t size)
{
    if (size < 4)
        return UTF8;
    if ((start[0] == 0xFF && start[1] == 0xFE) || (start[0] && !start[1] && !start[3]))
        return UTF16_LITTLE;
    if ((start[0] == 0xFE && start[1] == 0xFF) || (!start[0] && start[1] && !start[2]))
        return UTF16_BIG;
    return UTF8;
}

static ferry_status refill(line_reader *r)
{
    r->at = 0;
    r->end = fread(r->block, 1, BLOCK_SIZE, r->stream);
    if (ferror(r->stream))
        return fail(FERRY_BAD_FILE, "cannot read %s: %s", r->name, strerror(errno));
    r->size_read += r->end;
    if (r->size_read > r->size_limit)
        return too_large(r->name, r->size_limit);
    if (r->coding == UNDECIDED)
        r->coding = detect_encoding(r->block, r->end);
    if (r->coding != UTF8)
        r->end -= r->end % 2; /* only the last block can be odd */
    return FERRY_OK;
}

static size_t put_utf8(unsigned code, char *out)
{
    static const unsigned char lead[] = {0, 0x00, 0xC0, 0xE0, 0xF0};
    size_t size = 1U + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = size; i-- > 1; code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3F));
    out[0] = (char)(lead[size] | code);
    return size;
}

static size_t put_utf16_unit(line_reader *r, unsigned unit, char *out)
{
    unsigned high = r->high_surrogate;
    r->high_surrogate = (unit & 0xFC00) == 0xD800 ? unit : 0;
    if (r->high_surrogate)
        return 0;
    if ((unit & 0xFC00) != 0xDC00)
        return put_utf8(unit, out);
    unsigned code = 0x10000 + ((high & 0x3FF) << 10) + (unit & 0x3FF);
    return put_utf8(high ? code : REPLACEMENT_CHARACTER, out);
}

/* Moves text from the block to the line. True at the line's end. */
static bool take_text(line_reader *r, size_t *length)
{
    while (r->at < r->end && *length < MAX_LINE) {
        unsigned unit = r->block[r->at++];
        if (r->coding != UTF8) {
            unsigned second = r->block[r->at++];
            unit = r->coding == UTF16_BIG ? unit << 8 | second : second << 8 | unit;
        }
        bool after_cr = r->after_cr;
        r->after_cr = unit == '\r';
        if (unit == '\r' || unit == '\n') {
            /* A terminal that adds a CR to a Windows program's CRLF still means one line. */
            if (!after_cr)
                return true;
        } else if (r->coding == UTF8) {
            r->line[(*length)++] = (char)(unit ? unit : ' ');
        } else {
            *length += put_utf16_unit(r, unit ? unit : ' ', r->line + *length);
        }
    }
    return false;
}

static size_t prefix_size(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (*text == *prefixes[i] && strncmp(text, prefixes[i], strlen(prefixes[i])) == 0)
            return strlen(prefixes[i]);
    return 0;
}

/* A colour code whose escape character a web form has dropped, or turned into something visible. */
static size_t mangled_colour_size(const char *text)
{
    static const char *const stand_ins[] = {"^[", "\xEF\xBF\xBD", "\xE2\x90\x9B"};
    size_t size = prefix_size(text, stand_ins, COUNT_OF(stand_ins));
    if (text[size] != '[')
        return 0;
    size_t digits = strspn(text + size + 1, "0123456789;");
    return digits && text[size + 1 + digits] == 'm' ? size + digits + 2 : 0;
}

static size_t escape_size(const char *text)
{
    size_t size = 2;
    if (text[1] == ']') {
        size += strcspn(text + size, "\a\033");
        return size + (text[size] == '\a');
    }
    if (text[1] == '[' || text[1] == '(') {
        while (text[size] >= ' ' && text[size] < '@')
            size++;
        return size + (text[size] != '\0');
    }
    return text[1] ? size : 1;
}

static size_t invisible_size(const char *text)
{
    static const char *const marks[] = {"\xEF\xBB\xBF", "\xE2\x80\x8B", "\xE2\x80\x8E",
                                        "\xE2\x80\x8F", "\xE2\x81\xA0"};
    if (*text == '\033')
        return escape_size(text);
    size_t size = prefix_size(text, marks, COUNT_OF(marks));
    return size ? size : mangled_colour_size(text);
}

static size_t wide_space_size(const char *text, bool after_ascii)
{
    static const char *const spaces[] = {"\xC2\xA0", "\xE2\x80\xAF", "\xE3\x80\x80"};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] == 0xA0 && after_ascii) /* Latin-1 */
        return 1;
    if (bytes[0] == 0xE2 && bytes[1] == 0x80 && bytes[2] >= 0x80 && bytes[2] <= 0x8A)
        return 3;
    return prefix_size(text, spaces, COUNT_OF(spaces));
}

static size_t clean(char *line)
{
    char *out = line;
    for (const char *in = line; *in;) {
        unsigned char c = (unsigned char)*in;
        bool suspect = c >= 0x80 || c == '\033' || c == '[' || c == '^';
        size_t size = suspect ? invisible_size(in) : 0;
        if (size) {
            in += size;
            continue;
        }
        size = suspect ? wide_space_size(in, out == line || (unsigned char)out[-1] < 0x80) : 0;
        *out++ = (char)(size ? ' ' : c);
        in += size ? size : 1;
    }
    *out = '\0';
    return (size_t)(out - line);
}

ferry_status lines_next(line_reader *reader, text_line *line)
{
    size_t length = 0;
    bool ended = false;
    while (!ended && length < MAX_LINE) {
        if (reader->at == reader->end)
            TRY(refill(reader));
        if (reader->at == reader->end)
            break;
        ended = take_text(reader, &length);
    }
    *line = (text_line){.number = reader->number, .ended = ended};
    if (length == 0 && !ended)
        return FERRY_OK;
    reader->line[length] = '\0';
    line->text = reader->line;
    line->length = clean(reader->line);
    reader->number += ended;
    return FERRY_OK;
}
