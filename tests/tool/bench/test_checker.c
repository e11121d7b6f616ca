/* The bench's own safeguards: the checker notices any wrong byte, and the timer any stale copy. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "tool/bench/bench_buffers.h"
#include "tool/bench/bench_layout.h"
#include "tool/bench/payload.h"

/* Odd, and more than the checker reads back at once. */
#define SIZE (4 * MIB + 4099)

typedef struct fixture {
    ferry_context *context;
    bench_device local;
    unsigned char *payload;
    bench_buffers buffers;
} fixture;

/* The initial state is the device's name. */
static int open_fixture(void **state)
{
    fixture *f = calloc(1, sizeof *f);
    ferry_device *device;
    assert_non_null(f);
    assert_int_equal(ferry_open(NULL, &f->context), FERRY_OK);
    assert_int_equal(ferry_device_find(f->context, *state, &device), FERRY_OK);
    assert_int_equal(bench_device_open(&f->local, f->context, device), FERRY_OK);
    assert_int_equal(payload_create(SIZE, NULL, 0, &f->payload), FERRY_OK);
    f->buffers =
        (bench_buffers){.from = &f->local, .to = &f->local, .size = SIZE, .payload = f->payload};
    assert_int_equal(bench_buffers_open(&f->buffers), FERRY_OK);
    *state = f;
    return 0;
}

static int close_fixture(void **state)
{
    fixture *f = *state;
    bench_buffers_close(&f->buffers);
    bench_device_close(&f->local);
    ferry_status status = ferry_close(f->context);
    free(f->payload);
    free(f);
    return (int)status;
}

static ferry_status put(const bench_buffers *on, size_t offset, const void *bytes, size_t size)
{
    return raw_queue_write(&on->to->in, on->dst_native, offset, bytes, size);
}

static bool is_exact(bench_buffers *on, size_t shift)
{
    bool exact = false;
    assert_int_equal(checker_compare(&on->checker, shift, &exact), FERRY_OK);
    return exact;
}

static void one_wrong_bit_is_noticed(void **state)
{
    bench_buffers *on = &((fixture *)*state)->buffers;
    const unsigned char *right = on->payload + PAYLOAD_SLACK;
    assert_int_equal(on->checker.reference != NULL, on->to->info.api == FERRY_API_OPENCL);
    assert_int_equal(put(on, 0, right, SIZE), FERRY_OK);
    const size_t places[] = {0, 15, 4096, 4 * MIB, SIZE - 4, SIZE - 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        unsigned char flipped = right[places[i]] ^ 1;
        assert_int_equal(put(on, places[i], &flipped, 1), FERRY_OK);
        assert_false(is_exact(on, PAYLOAD_SLACK));
        assert_int_equal(put(on, places[i], &right[places[i]], 1), FERRY_OK);
        assert_true(is_exact(on, PAYLOAD_SLACK));
    }
}

static void put_pieces(const bench_buffers *on, const bench_layout *what,
                       const unsigned char *source)
{
    for (size_t i = 0; i < what->spec.pieces; i++) {
        size_t at = i * what->spec.pitch;
        ferry_block piece =
            what->blocks ? what->blocks[i] : (ferry_block){at, at, what->spec.piece_bytes};
        assert_int_equal(put(on, piece.dst_offset, source + piece.src_offset, piece.size),
                         FERRY_OK);
    }
}

static void check_every_byte_counts(bench_buffers *on, const layout_spec *spec)
{
    bench_layout what;
    assert_int_equal(bench_layout_open(&what, spec), FERRY_OK);
    checker_close(&on->checker);
    assert_int_equal(checker_open_cells(&on->checker, on->to, on->dst_native,
                                        layout_spec_span(spec), on->payload, &what.map),
                     FERRY_OK);
    assert_int_equal(on->checker.reference != NULL, on->to->info.api == FERRY_API_OPENCL);
    assert_int_equal(checker_poison(&on->checker, PAYLOAD_SLACK), FERRY_OK);
    assert_false(is_exact(on, PAYLOAD_SLACK));
    put_pieces(on, &what, on->payload + PAYLOAD_SLACK);
    for (size_t at = 0; at < layout_spec_span(spec); at++) {
        unsigned char right;
        assert_int_equal(raw_queue_read(&on->to->in, &right, on->dst_native, at, 1), FERRY_OK);
        assert_int_equal(put(on, at, &(unsigned char){right ^ 1}, 1), FERRY_OK);
        assert_false(is_exact(on, PAYLOAD_SLACK));
        assert_int_equal(put(on, at, &right, 1), FERRY_OK);
    }
    assert_true(is_exact(on, PAYLOAD_SLACK));
    checker_close(&on->checker);
    bench_layout_close(&what);
}

static void one_wrong_bit_in_a_piece_or_a_gap_is_noticed(void **state)
{
    bench_buffers *on = &((fixture *)*state)->buffers;
    layout_spec spec;
    assert_int_equal(layout_spec_of_region(20, 2, 2, 53, &spec), FERRY_OK);
    check_every_byte_counts(on, &spec);
    assert_int_equal(layout_spec_of_blocks(3, 40, &spec), FERRY_OK);
    check_every_byte_counts(on, &spec);
}

static ferry_status copy_right(const variant *entry, size_t shift)
{
    const bench_buffers *on = *(bench_buffers **)entry->state;
    return put(on, 0, on->payload + shift, SIZE);
}

static ferry_status copy_short(const variant *entry, size_t shift)
{
    const bench_buffers *on = *(bench_buffers **)entry->state;
    return put(on, 0, on->payload + shift, SIZE - 1);
}

static ferry_status copy_stale(const variant *entry, size_t shift)
{
    (void)shift;
    return copy_right(entry, 0);
}

static void short_and_stale_copies_are_wrong(void **state)
{
    bench_buffers *on = &((fixture *)*state)->buffers;
    variant entries[] = {
        flat_variant("stale", copy_stale, &on),
        flat_variant("right", copy_right, &on),
        flat_variant("short", copy_short, &on),
    };
    timer comparison = {0};
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        assert_int_equal(timer_add(&comparison, &entries[i]), FERRY_OK);
    assert_int_equal(timer_run(&comparison, (timer_limits){2, 2, 0}), FERRY_OK);
    assert_false(timer_best(&comparison, "right")->wrong);
    assert_true(timer_best(&comparison, "short")->wrong);
    assert_true(timer_best(&comparison, "stale")->wrong);
}

static void payloads_repeat_a_sample_or_have_no_zero(void **state)
{
    (void)state;
    unsigned char *payload;
    assert_int_equal(payload_create(101, "abc", 3, &payload), FERRY_OK);
    for (size_t i = 0; i < 101 + PAYLOAD_SLACK; i++)
        assert_int_equal(payload[i], "abc"[i % 3]);
    free(payload);
    assert_int_equal(payload_create(SIZE, NULL, 0, &payload), FERRY_OK);
    assert_null(memchr(payload, 0, SIZE + PAYLOAD_SLACK));
    free(payload);
}

#define ON_DEVICE(test, device)                                        \
    {                                                                  \
#test " on " device, test, open_fixture, close_fixture, device \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_DEVICE(one_wrong_bit_is_noticed, "host"),
        ON_DEVICE(one_wrong_bit_is_noticed, "cuda:0"),
        ON_DEVICE(one_wrong_bit_is_noticed, "opencl:0"),
        ON_DEVICE(one_wrong_bit_in_a_piece_or_a_gap_is_noticed, "host"),
        ON_DEVICE(one_wrong_bit_in_a_piece_or_a_gap_is_noticed, "cuda:0"),
        ON_DEVICE(one_wrong_bit_in_a_piece_or_a_gap_is_noticed, "opencl:0"),
        ON_DEVICE(short_and_stale_copies_are_wrong, "host"),
        ON_DEVICE(short_and_stale_copies_are_wrong, "cuda:0"),
        ON_DEVICE(short_and_stale_copies_are_wrong, "opencl:0"),
        cmocka_unit_test(payloads_repeat_a_sample_or_have_no_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
