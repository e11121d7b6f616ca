#include "tool/common/output.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

static ferry_status cannot_write(const char *path)
{
    return fail(FERRY_INVALID, "cannot write %s: %s", path, strerror(errno));
}

static ferry_status write_and_close(FILE *stream, const char *path, output_writer *writer,
                                    const void *content)
{
    ferry_status status = writer(stream, content);
    bool failed = fflush(stream) != 0 || ferror(stream);
    /* Pipes and devices have nothing to sync. */
    if (status == FERRY_OK && (failed || (fsync(fileno(stream)) != 0 && errno != EINVAL)))
        status = cannot_write(path);
    if (fclose(stream) != 0 && status == FERRY_OK)
        status = cannot_write(path);
    return status;
}

ferry_status output_write(const char *path, output_writer *writer, const void *content)
{
    if (strcmp(path, "-") == 0)
        return writer(stdout, content);
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        FILE *stream = fopen(path, "we");
        return stream ? write_and_close(stream, path, writer, content) : cannot_write(path);
    }
    if (exists && access(path, W_OK) != 0)
        return cannot_write(path);

    char resolved[PATH_MAX];
    char temporary[PATH_MAX + 64];
    const char *target = exists && realpath(path, resolved) ? resolved : path;
    snprintf(temporary, sizeof temporary, "%s.%d-%llx.tmp", target, (int)getpid(),
             (unsigned long long)clock_ns());
    FILE *stream = fopen(temporary, "wxe");
    if (!stream)
        return cannot_write(path);
    if (exists)
        fchmod(fileno(stream), old.st_mode & 0777);
    ferry_status status = write_and_close(stream, path, writer, content);
    if (status == FERRY_OK && rename(temporary, target) != 0)
        status = cannot_write(path);
    if (status != FERRY_OK)
        unlink(temporary);
    return status;
}

static bool have_one_inode(const char *a, const char *b, mode_t kind)
{
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && (first.st_mode & S_IFMT) == kind &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool is_same_file(const char *a, const char *b)
{
    if (!a || !b)
        return false;
    if (strcmp(a, "-") == 0 || strcmp(b, "-") == 0)
        return strcmp(a, b) == 0;
    if (access(a, F_OK) == 0)
        return have_one_inode(a, b, S_IFREG);
    char first[PATH_MAX];
    char second[PATH_MAX];
    snprintf(first, sizeof first, "%s", a);
    snprintf(second, sizeof second, "%s", b);
    return strcmp(last_part(a), last_part(b)) == 0 &&
           have_one_inode(dirname(first), dirname(second), S_IFDIR);
}

ferry_status output_check_distinct(const char *output, const char *input)
{
    if (output && input && have_one_inode(output, input, S_IFREG))
        return fail(FERRY_INVALID, "%s is an input, and would be overwritten", output);
    return FERRY_OK;
}
