/* The encoder's host build. */
#include "kernel/codec.h"
#include "kernel/kernels.h"
#include "support/random.h"
#include "support/test.h"
#include "support/weights.h"

enum { WHOLE_TILES = 2, MAX_TAIL = 40, ROOM = (WHOLE_TILES + 1) * CODEC_TILE_BYTES(CODEC_FP32) };

/* Gives the chunk's size. */
static u32 encode_over(u8 *wire, int stale, const u8 *plain, size_t size, u32 type)
{
    u32 counter = 0;
    kernel_args args = {.size = size, .word[CODEC_TYPE] = type};
    memset(wire, stale, ROOM);
    for (host_group group = {.count = WHOLE_TILES + 1}; group.index < group.count; group.index++)
        kernel_table[KERNEL_ENCODE].on_host(wire, plain, (u8 *)&counter, args, &group);
    u32 wire_size;
    memcpy(&wire_size, wire, sizeof wire_size);
    return wire_size;
}

/* Padding crosses the link too, and would carry whatever the device's memory held before. */
TEST(no_byte_of_a_coded_chunk_is_left_over_from_its_buffer)
{
    static _Alignas(16) u8 plain[ROOM];
    static _Alignas(16) u8 wires[2][ROOM];
    uint64_t seed = first_seed();
    for (size_t tail = 1; tail <= MAX_TAIL; tail++) {
        u32 type = CODEC_BF16 + tail % 3;
        size_t size = WHOLE_TILES * (size_t)CODEC_TILE_BYTES(type) + tail;
        for (size_t i = 0; i < size; i++)
            plain[i] = (u8)random_below(&seed, 256);
        make_weight_like(plain, size, (ferry_type)type);
        u32 wire_size = encode_over(wires[0], 0, plain, size, type);
        assert_in_range(wire_size, size / 2, size - 1);
        assert_int_equal(encode_over(wires[1], 0xFF, plain, size, type), wire_size);
        require(memcmp(wires[0], wires[1], wire_size) == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_byte_of_a_coded_chunk_is_left_over_from_its_buffer)};
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
