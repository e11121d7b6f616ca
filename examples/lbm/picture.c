#include "picture.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "check.h"

static FILE *open_or_stop(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file)
        stop(EXIT_USAGE, "cannot write %s: %s", path, strerror(errno));
    return file;
}

void picture_check_path(const char *path)
{
    bool existed = access(path, F_OK) == 0;
    fclose(open_or_stop(path, "ab"));
    if (!existed)
        remove(path);
}

static float vorticity(const float *velocities, size_t width, size_t height, size_t x, size_t y)
{
    const float *east = &velocities[2 * (y * width + (x + 1) % width)];
    const float *west = &velocities[2 * (y * width + (x + width - 1) % width)];
    const float *north = &velocities[2 * ((y + 1) % height * width + x)];
    const float *south = &velocities[2 * ((y + height - 1) % height * width + x)];
    return 0.5F * (east[1] - west[1] - north[0] + south[0]);
}

/* PNG scanlines from the top down: a zero for "no filter", then red, green and blue. */
static void paint(unsigned char *out, const float *velocities, size_t width, size_t height)
{
    static const float inks[2][3] = {{20, 70, 160}, {180, 25, 35}};
    float strongest = 1e-20F;
    for (size_t i = 0; i < width * height; i++)
        strongest =
            fmaxf(strongest, fabsf(vorticity(velocities, width, height, i % width, i / width)));
    for (size_t y = height; y-- > 0;) {
        *out++ = 0;
        for (size_t x = 0; x < width; x++) {
            float turn = vorticity(velocities, width, height, x, y) / strongest;
            for (size_t colour = 0; colour < 3; colour++)
                *out++ = (unsigned char)lroundf(255 + fabsf(turn) * (inks[turn > 0][colour] - 255));
        }
    }
}

static void write_chunk(FILE *file, const char *type, const void *data, size_t size)
{
    uint32_t length = htonl((uint32_t)size);
    uint32_t crc = htonl((uint32_t)crc32(crc32(0, (const Bytef *)type, 4), data, (uInt)size));
    fwrite(&length, sizeof length, 1, file);
    fwrite(type, 4, 1, file);
    fwrite(data, 1, size, file);
    fwrite(&crc, sizeof crc, 1, file);
}

void picture_write(const char *path, const float *velocities, unsigned width, unsigned height)
{
    size_t size = (1 + (size_t)3 * width) * height;
    uLongf deflated_size = compressBound(size);
    unsigned char *lines = allocate(size, 1);
    unsigned char *deflated = allocate(deflated_size, 1);
    paint(lines, velocities, width, height);
    if (compress(deflated, &deflated_size, lines, size) != Z_OK)
        stop(EXIT_FAULT, "no memory to compress the picture");

    const uint32_t sides[] = {htonl(width), htonl(height)};
    unsigned char header[13] = {[8] = 8, [9] = 2}; /* 8 bits for each of three colours */
    memcpy(header, sides, sizeof sides);
    FILE *file = open_or_stop(path, "wb");
    fputs("\x89PNG\r\n\x1a\n", file);
    write_chunk(file, "IHDR", header, sizeof header);
    write_chunk(file, "IDAT", deflated, deflated_size);
    write_chunk(file, "IEND", "", 0);
    if (ferror(file) || fclose(file) != 0)
        stop(EXIT_FAULT, "cannot write %s: %s", path, strerror(errno));
    free(deflated);
    free(lines);
}
