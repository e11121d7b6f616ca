#include "tool/profile/trace_format.h"

#include <inttypes.h>
#include <string.h>

#define BLANKS " \t"
enum { ALL_COPY_FLAGS = 255 };

static void write_side(FILE *stream, int side)
{
    if (side == RECORD_HOST)
        fputs(" h", stream);
    else
        fprintf(stream, " %d", side);
}

void format_write_record(FILE *stream, const trace_record *r)
{
    fprintf(stream, "%c %" PRId64 " %" PRId64 " %u %d %u %u", r->type, r->start, r->end - r->start,
            r->process, r->gpu, r->stream, r->order);
    if (r->type == RECORD_KERNEL) {
        fprintf(stream, " %u\n", r->name);
    } else if (r->type == RECORD_MEMSET) {
        fprintf(stream, " %" PRIu64 "\n", r->bytes);
    } else if (r->type == RECORD_COPY) {
        write_side(stream, r->src);
        write_side(stream, r->dst);
        fprintf(stream, " %" PRIu64 " %" PRIu64 " %u\n", r->bytes, r->host_address, r->flags);
    } else {
        fprintf(stream, " %u %u\n", r->awaited.stream, r->awaited.order);
    }
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

bool format_read_number(const char **at, uint64_t largest, uint64_t *value)
{
    const char *first = *at;
    while (is_blank(*first))
        first++;
    uint64_t number = 0;
    const char *digit = first;
    for (; *digit >= '0' && *digit <= '9'; digit++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, *digit - '0', &number))
            return false;
    if (digit == first || number > largest || (*digit && !is_blank(*digit)))
        return false;
    *at = digit;
    *value = number;
    return true;
}

const char *format_after_keyword(const char *line, const char *keyword)
{
    size_t length = strlen(keyword);
    if (strncmp(line, keyword, length) != 0 || (line[length] && !is_blank(line[length])))
        return NULL;
    return line + length + strspn(line + length, BLANKS);
}

/* A line being read. After a bad field the values mean nothing. */
typedef struct fields {
    const char *at;
    bool good;
} fields;

static uint64_t next_number(fields *line, uint64_t largest)
{
    uint64_t value = 0;
    line->good &= format_read_number(&line->at, largest, &value);
    return value;
}

static uint32_t next_id(fields *line)
{
    return (uint32_t)next_number(line, UINT32_MAX);
}

static int16_t next_gpu(fields *line)
{
    return (int16_t)next_number(line, RECORD_MAX_GPUS - 1);
}

static int16_t next_side(fields *line)
{
    const char *rest = format_after_keyword(line->at + strspn(line->at, BLANKS), "h");
    if (!rest)
        return next_gpu(line);
    line->at = rest;
    return RECORD_HOST;
}

bool format_read_record(const char *line, trace_record *record)
{
    if (!line[0] || !is_blank(line[1]))
        return false;
    fields rest = {line + 1, true};
    trace_record r = {.type = (uint8_t)line[0]};
    r.start = (int64_t)next_number(&rest, MAX_TRACE_NUMBER);
    r.end = r.start + (int64_t)next_number(&rest, MAX_TRACE_NUMBER);
    r.process = next_id(&rest);
    r.gpu = next_gpu(&rest);
    r.stream = next_id(&rest);
    r.order = next_id(&rest);
    if (r.type == RECORD_KERNEL) {
        r.name = next_id(&rest);
    } else if (r.type == RECORD_MEMSET) {
        r.bytes = next_number(&rest, MAX_TRACE_NUMBER);
    } else if (r.type == RECORD_COPY) {
        r.src = next_side(&rest);
        r.dst = next_side(&rest);
        r.bytes = next_number(&rest, MAX_TRACE_NUMBER);
        r.host_address = next_number(&rest, UINT64_MAX);
        r.flags = (uint8_t)next_number(&rest, ALL_COPY_FLAGS);
    } else if (r.type == RECORD_STREAM_WAIT || r.type == RECORD_HOST_WAIT) {
        r.awaited.stream = next_id(&rest);
        r.awaited.order = next_id(&rest);
    } else {
        return false;
    }
    *record = r;
    return rest.good && !rest.at[strspn(rest.at, BLANKS)];
}
