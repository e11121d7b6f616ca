/*
 * The decoder's host build, on any bytes. An input is a type, the destination's offset, a 16-bit
 * size in steps of three bytes, and the wire. AddressSanitizer sees a stray read, guards a write.
 */
#include <string.h>

#include "base/util.h"
#include "fuzz/target.h"
#include "kernel/codec.h"
#include "kernel/kernels.h"
#include "support/weights.h"

enum { PREAMBLE = 4, SIZE_STEP = 3, TYPES = 3, WIRE_ALIGNMENT = 16, GUARD = 64, POISON = 0xA5 };

static void run_kernel(kernel_id id, u8 *dst, const u8 *src, kernel_args args)
{
    u32 counter = 0;
    size_t tile_bytes = (size_t)CODEC_TILE_BYTES(args.word[CODEC_TYPE]);
    host_group group = {.count = (u32)divide_up(args.size, tile_bytes)};
    for (; group.index < group.count; group.index++)
        kernel_table[id].on_host(dst, src, (u8 *)&counter, args, &group);
}

/* Gives the destination, for free(). */
static u8 *decode(const uint8_t *wire, kernel_args args)
{
    void *exact = NULL;
    size_t wire_size = args.word[CODEC_WIRE_SIZE];
    size_t end = args.dst_offset + args.size;
    u8 *dst = malloc(end + GUARD);
    insist(dst && posix_memalign(&exact, WIRE_ALIGNMENT, max_size(wire_size, 1)) == 0);
    memcpy(exact, wire, wire_size);
    memset(dst, POISON, end + GUARD);
    run_kernel(KERNEL_DECODE, dst, exact, args);
    for (size_t i = 0; i < args.dst_offset; i++)
        insist(dst[i] == POISON);
    for (size_t i = end; i < end + GUARD; i++)
        insist(dst[i] == POISON);
    free(exact);
    return dst;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < PREAMBLE)
        return 0;
    kernel_args args = {
        .dst_offset = data[1],
        .size = (data[2] | (u64)data[3] << 8) * SIZE_STEP,
        .word = {[CODEC_TYPE] = CODEC_BF16 + data[0] % TYPES, [CODEC_WIRE_SIZE] = size - PREAMBLE},
    };
    free(decode(data + PREAMBLE, args));
    return 0;
}

/* For each type, one coded tile and a short raw one; then two coded tiles and a short one. */
size_t fuzz_sample(size_t index, uint8_t sample[SAMPLE_CAPACITY])
{
    static _Alignas(WIRE_ALIGNMENT) u8 plain[SAMPLE_CAPACITY];
    static _Alignas(WIRE_ALIGNMENT) u8 wire[SAMPLE_CAPACITY];
    if (index >= 2 * (size_t)TYPES)
        return 0;
    u32 type = CODEC_BF16 + index % TYPES;
    size_t steps = (1 + index / TYPES) * (size_t)CODEC_TILE_BYTES(type) / SIZE_STEP + 9;
    kernel_args args = {.size = steps * SIZE_STEP, .word[CODEC_TYPE] = type};
    unsigned short seed[3] = {type};
    for (size_t i = 0; i < args.size; i++)
        plain[i] = (u8)nrand48(seed);
    make_weight_like(plain, args.size, (ferry_type)type);
    run_kernel(KERNEL_ENCODE, wire, plain, args);

    u32 wire_size;
    memcpy(&wire_size, wire, sizeof wire_size);
    args.word[CODEC_WIRE_SIZE] = wire_size;
    u8 *decoded = decode(wire, args);
    insist(wire_size < args.size && memcmp(decoded, plain, args.size) == 0);
    free(decoded);
    memcpy(sample, (u8[PREAMBLE]){index % TYPES, 0, (u8)steps, (u8)(steps >> 8)}, PREAMBLE);
    memcpy(sample + PREAMBLE, wire, wire_size);
    return PREAMBLE + wire_size;
}
