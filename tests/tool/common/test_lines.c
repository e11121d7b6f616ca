#include "support/test.h"

#include "tool/common/lines.h"

typedef struct outcome {
    ferry_status status;
    char text[64]; /* the start of the lines, with "|" for each end */
    size_t pieces, bytes, last_number;
} outcome;

static outcome read_all(const char *input, size_t size, size_t limit)
{
    FILE *stream = fmemopen((void *)input, size, "r");
    line_reader *reader = NULL;
    require(stream && lines_open_stream(stream, "test", limit, &reader) == FERRY_OK);
    outcome got = {0};
    for (text_line line; (got.status = lines_next(reader, &line)) == FERRY_OK && line.text;) {
        size_t used = strlen(got.text);
        snprintf(got.text + used, sizeof got.text - used, "%s%s", line.text, line.ended ? "|" : "");
        got.pieces++;
        got.bytes += line.length;
        got.last_number = line.number;
    }
    lines_close(reader);
    fclose(stream);
    return got;
}

#define assert_reads(input, expected) \
    assert_string_equal(read_all(input, sizeof(input) - 1, SIZE_MAX).text, expected)

TEST(every_line_end_counts_once)
{
    assert_reads("a\r\n\r\nb\rc\n\nd\r\r\ne", "a||b|c||d|e");
}

TEST(marks_spaces_and_escapes_are_cleaned)
{
    assert_reads("\xEF\xBB\xBFx\xC2\xA0y\xA0z\0!", "x y z !");
    assert_reads("\033[4mx\033[0m [4my\033]0;title\az[0]\033[", "x yz[0]");
    assert_reads("voil\xC3\xA0", "voil\xC3\xA0");
}

TEST(utf16_becomes_utf8)
{
    assert_reads("\xFF\xFEx\0\xA0\0\x3D\xD8\x00\xDE\r\0\n\0", "x \xF0\x9F\x98\x80|");
    assert_reads("\0x\0y\0\n", "xy|");
}

TEST(broken_utf16_is_replaced_or_dropped_at_the_end)
{
    assert_reads("x\0\x00\x00\x00\xDEy\0", "x \xEF\xBF\xBDy");
    assert_reads("x\0y\0\x3D\xD8", "xy");
    assert_reads("x\0y\0z", "xy");
}

TEST(a_surrogate_pair_may_straddle_two_reads)
{
    enum { PAIRS = 40000 };
    static const unsigned char mark[] = {0xFF, 0xFE};
    static const unsigned char pair[] = {0x3D, 0xD8, 0x00, 0xDE};
    static char input[sizeof mark + PAIRS * sizeof pair];
    memcpy(input, mark, sizeof mark);
    for (size_t i = 0; i < PAIRS; i++)
        memcpy(input + sizeof mark + i * sizeof pair, pair, sizeof pair);
    assert_int_equal(read_all(input, sizeof input, SIZE_MAX).bytes, 4 * PAIRS);
}

TEST(a_long_line_comes_in_pieces_and_the_limit_holds)
{
    size_t size = 2 * MAX_LINE + 5;
    char *input = malloc(size);
    require(input);
    memset(input, 'x', size);
    outcome got = read_all(input, size, size);
    assert_int_equal(got.pieces, 3);
    assert_int_equal(got.bytes, size);
    assert_int_equal(got.last_number, 1);
    assert_int_equal(read_all(input, size, size - 1).status, FERRY_BAD_FILE);
    free(input);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_line_end_counts_once),
        cmocka_unit_test(marks_spaces_and_escapes_are_cleaned),
        cmocka_unit_test(utf16_becomes_utf8),
        cmocka_unit_test(broken_utf16_is_replaced_or_dropped_at_the_end),
        cmocka_unit_test(a_surrogate_pair_may_straddle_two_reads),
        cmocka_unit_test(a_long_line_comes_in_pieces_and_the_limit_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
