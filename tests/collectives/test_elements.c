/* The kernels' element arithmetic, in its host build, against the reference. */
#include <math.h>

#include "collectives/reference.h"
#include "kernel/element.h"
#include "support/test.h"

static const ferry_type narrow_floats[] = {FERRY_TYPE_FP8_E4M3, FERRY_TYPE_FP8_E5M2,
                                           FERRY_TYPE_FP16, FERRY_TYPE_BF16};

static void expect_narrowed(ferry_type type, float value)
{
    uint64_t found = element_narrow(bits_of(value), (reduce_rule){.type = type});
    if (found != reference_encode(type, value))
        fail_test("%a became the %s %#x", value, reference_name(type), (unsigned)found);
}

TEST(the_reference_has_the_formats_published_values)
{
    static const struct {
        ferry_type type;
        uint64_t bits;
        double value;
    } known[] = {
        {FERRY_TYPE_FP8_E4M3, 0x7E, 448},     {FERRY_TYPE_FP8_E4M3, 0x01, 0x1p-9},
        {FERRY_TYPE_FP8_E4M3, 0xB8, -1},      {FERRY_TYPE_FP8_E5M2, 0x7B, 57344},
        {FERRY_TYPE_FP8_E5M2, 0x01, 0x1p-16}, {FERRY_TYPE_FP8_E5M2, 0xFC, -INFINITY},
        {FERRY_TYPE_FP16, 0x7BFF, 65504},     {FERRY_TYPE_FP16, 0x0001, 0x1p-24},
        {FERRY_TYPE_BF16, 0x4049, 3.140625},  {FERRY_TYPE_FP32, 0xBFC00000, -1.5},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        require(reference_decode(known[i].type, known[i].bits) == known[i].value);
        assert_int_equal(reference_encode(known[i].type, known[i].value), known[i].bits);
    }
}

/* Rounding can go wrong at each value, halfway to the next, and just beside those. */
TEST(every_narrow_float_widens_exactly_and_rounds_to_nearest_even)
{
    for (size_t i = 0; i < COUNT_OF(narrow_floats); i++) {
        ferry_type type = narrow_floats[i];
        for (uint64_t bits = 0; bits >> 8 * reference_width(type) == 0; bits++) {
            double value = reference_decode(type, bits);
            float wide = float_of(element_widen(bits, type));
            require(isnan(value) ? isnan(wide) : bits_of(wide) == bits_of((float)value));
            double next = reference_decode(type, bits + 1);
            if (!isfinite(next))
                next = 2 * value - reference_decode(type, bits - 1);
            float points[] = {wide, (float)((value + next) / 2), wide * 4, wide / 4};
            for (size_t p = 0; p < COUNT_OF(points); p++) {
                expect_narrowed(type, points[p]);
                expect_narrowed(type, nextafterf(points[p], INFINITY));
                expect_narrowed(type, nextafterf(points[p], -INFINITY));
            }
        }
    }
}

static void expect_every_pair(ferry_type type, ferry_reduction op)
{
    reduce_rule rule = {type, op, op == FERRY_AVERAGE ? 2 : 1, bits_of(0.3F)};
    for (uint64_t pair = 0; pair < 0x10000; pair++) {
        uint64_t terms[] = {pair >> 8, pair & 0xFF};
        uint64_t found = element_narrow(
            element_combine(element_term(terms[0], rule), element_term(terms[1], rule), type, op),
            rule);
        if (found != reference_reduce(type, op, 0.3, terms, 2))
            fail_test("reduction %d of the %s pair %#06x gave %#x", op, reference_name(type),
                      (unsigned)pair, (unsigned)found);
    }
}

TEST(every_pair_of_8_bit_elements_combines_as_the_reference_does)
{
    for (ferry_type type = 0; (int)type < REFERENCE_TYPES; type++) {
        assert_int_equal(element_bytes(type), reference_width(type));
        for (ferry_reduction op = 0; (int)op < REFERENCE_REDUCTIONS; op++)
            if (reference_width(type) == 1 && reference_allows(type, op))
                expect_every_pair(type, op);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_has_the_formats_published_values),
        cmocka_unit_test(every_narrow_float_widens_exactly_and_rounds_to_nearest_even),
        cmocka_unit_test(every_pair_of_8_bit_elements_combines_as_the_reference_does),
    };
    return cmocka_run_group_tests_name("elements", tests, NULL, NULL);
}
