/* Opens an input, unzips it if need be, and hands it to the reader that knows it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "tool/profile/readers.h"
#include "tool/profile/sums.h"

/* The first to detect an input reads it. */
static const profile_reader *const readers[] = {
    &own_reader,
    &nsys_sqlite_reader,
    &torch_reader,
    &text_reader,
};

enum { GZIP_ONLY = MAX_WBITS + 16 };

/* A stream whose first bytes can be seen before it is read, even if it is a pipe. */
typedef struct source {
    FILE *file;
    bool zipped;
    bool in_member;
    z_stream zip;
    const char *fault; /* why the compressed data gave out */
    unsigned char packed[64 * KIB];
    unsigned char head[PROFILE_HEAD_SIZE + 1];
    size_t head_size, head_used;
} source;

static size_t unzip(source *s, unsigned char *out, size_t size)
{
    size = min_size(size, MIB);
    s->zip.next_out = out;
    s->zip.avail_out = (uInt)size;
    while (s->zip.avail_out > 0 && !s->fault) {
        if (s->zip.avail_in == 0) {
            s->zip.next_in = s->packed;
            s->zip.avail_in = (uInt)fread(s->packed, 1, sizeof s->packed, s->file);
        }
        if (s->zip.avail_in == 0 && !s->in_member)
            break;
        int result = inflate(&s->zip, Z_NO_FLUSH);
        s->in_member = result != Z_STREAM_END;
        if (result == Z_STREAM_END)
            inflateReset(&s->zip);
        else if (result != Z_OK)
            s->fault = result == Z_BUF_ERROR ? "is cut short" : "is damaged";
    }
    return size - s->zip.avail_out;
}

static ssize_t read_source(void *cookie, char *out, size_t size)
{
    source *s = cookie;
    if (s->head_used < s->head_size) {
        size = min_size(size, s->head_size - s->head_used);
        memcpy(out, s->head + s->head_used, size);
        s->head_used += size;
        return (ssize_t)size;
    }
    size = s->zipped ? unzip(s, (unsigned char *)out, size) : fread(out, 1, size, s->file);
    return size == 0 && ferror(s->file) ? -1 : (ssize_t)size;
}

static ferry_status read_head(source *s, const char *name)
{
    s->head_size = fread(s->head, 1, PROFILE_HEAD_SIZE, s->file);
    if (ferror(s->file))
        return fail(FERRY_BAD_FILE, "cannot read %s: %s", name, strerror(errno));
    if (s->head[0] == 0x1F && s->head[1] == 0x8B) {
        memcpy(s->packed, s->head, s->head_size);
        s->zip.next_in = s->packed;
        s->zip.avail_in = (uInt)s->head_size;
        if (inflateInit2(&s->zip, GZIP_ONLY) != Z_OK)
            return fail(FERRY_NO_MEMORY, "no memory to unzip %s", name);
        s->zipped = true;
        s->head_size = unzip(s, s->head, PROFILE_HEAD_SIZE);
        s->head[s->head_size] = '\0';
    }
    return s->head_size ? FERRY_OK : fail(FERRY_BAD_FILE, "%s: it is empty", name);
}

static ferry_status dispatch(source *s, const char *name, const char *path, profile *into)
{
    profile_input input = {.name = name,
                           .path = s->zipped ? NULL : path,
                           .stream =
                               fopencookie(s, "r", (cookie_io_functions_t){.read = read_source}),
                           .head = s->head,
                           .head_size = s->head_size};
    if (!input.stream)
        return fail(FERRY_NO_MEMORY, "no memory to read %s", name);
    const profile_reader *const *reader = readers;
    while (reader < readers + COUNT_OF(readers) - 1 && !(*reader)->detect(&input))
        reader++;
    if ((*reader)->format)
        profile_add_format(into, (*reader)->format);
    ferry_status status = (*reader)->read(&input, into);
    fclose(input.stream);
    return status;
}

ferry_status profile_read_stream(FILE *stream, const char *name, const char *path, profile *into)
{
    source *s = calloc(1, sizeof *s);
    if (!s)
        return fail(FERRY_NO_MEMORY, "no memory to read %s", name);
    s->file = stream;
    ferry_status status = read_head(s, name);
    if (status == FERRY_OK)
        status = dispatch(s, name, path, into);
    if (s->fault)
        status = fail(FERRY_BAD_FILE, "%s: its gzip data %s", name, s->fault);
    if (s->zipped)
        inflateEnd(&s->zip);
    free(s);
    return status == FERRY_OK ? profile_end_input(into) : status;
}

static ferry_status read_file(const char *path, profile *into)
{
    if (strcmp(path, "-") == 0)
        return profile_read_stream(stdin, "stdin", NULL, into);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return fail(FERRY_NOT_FOUND, "cannot open %s: %s", path, strerror(errno));
    struct stat about;
    bool regular = fstat(fileno(file), &about) == 0 && S_ISREG(about.st_mode);
    ferry_status status = profile_read_stream(file, path, regular ? path : NULL, into);
    fclose(file);
    return status;
}

/* `files` holds what stat() says of the earlier paths, and gets this one's. */
static bool is_repeated(const char *const *paths, struct stat *files, size_t index)
{
    struct stat *file = &files[index];
    bool known = strcmp(paths[index], "-") != 0 && stat(paths[index], file) == 0 && file->st_ino;
    for (size_t i = 0; i < index; i++)
        if (known ? files[i].st_dev == file->st_dev && files[i].st_ino == file->st_ino
                  : strcmp(paths[i], paths[index]) == 0)
            return true;
    return false;
}

ferry_status profile_read_files(const char *const *paths, size_t count, profile *into)
{
    struct stat *files = calloc(count + 1, sizeof *files);
    if (!files)
        return fail(FERRY_NO_MEMORY, "no memory for a list of files");
    ferry_status status = FERRY_OK;
    for (size_t i = 0; i < count && status == FERRY_OK; i++) {
        if (is_repeated(paths, files, i))
            profile_note(into, "%s is named twice, and is read once.", paths[i]);
        else
            status = read_file(paths[i], into);
    }
    free(files);
    return status;
}

ferry_status profile_load(const char *const *paths, size_t count, profile **out)
{
    profile *p;
    TRY(profile_create(&p));
    ferry_status status = profile_read_files(paths, count, p);
    if (status == FERRY_OK)
        *out = p;
    else
        profile_free(p);
    return status;
}
