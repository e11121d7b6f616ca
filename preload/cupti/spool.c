#include "preload/cupti/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BUFFERED_RECORDS = 2048 };

typedef struct known_name {
    const char *text;
    uint32_t number;
    char storage[];
} known_name;

static int facts_file = -1, records_file = -1;
static atomic_uint_fast64_t dropped;

static pthread_mutex_t buffer_lock = PTHREAD_MUTEX_INITIALIZER;
static trace_record buffer[BUFFERED_RECORDS];
static size_t buffered;
static off_t records_size;

static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;
static void *names;
static uint32_t name_count;

bool spool_open(const char *folder)
{
    /* A process id alone is not unique: exec keeps it, and containers repeat it. */
    char path[PATH_MAX];
    size_t suffix = strlen(SPOOL_RECORDS);
    snprintf(path, sizeof path, "%s/%010ld-XXXXXX" SPOOL_RECORDS, folder, (long)getpid());
    records_file = mkostemps(path, (int)suffix, O_CLOEXEC);
    if (records_file < 0)
        return false;
    snprintf(path + strlen(path) - suffix, suffix + 1, SPOOL_FACTS);
    facts_file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    return facts_file >= 0;
}

void spool_fact(const char *format, ...)
{
    char line[MAX_TRACE_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ')
            line[i] = ' ';
    line[length++] = '\n';
    while (write(facts_file, line, length) < 0 && errno == EINTR)
        continue;
}

/* After a short write, the next one starts at the last whole record. */
static void write_buffer(void)
{
    ssize_t written = pwrite(records_file, buffer, buffered * sizeof *buffer, records_size);
    size_t whole = written > 0 ? (size_t)written / sizeof *buffer : 0;
    records_size += (off_t)(whole * sizeof *buffer);
    dropped += buffered - whole;
    buffered = 0;
}

void spool_record(const trace_record *record)
{
    pthread_mutex_lock(&buffer_lock);
    buffer[buffered++] = *record;
    if (buffered == BUFFERED_RECORDS)
        write_buffer();
    pthread_mutex_unlock(&buffer_lock);
}

void spool_count_dropped(uint64_t records)
{
    dropped += records;
}

void spool_flush(void)
{
    pthread_mutex_lock(&buffer_lock);
    if (buffered)
        write_buffer();
    pthread_mutex_unlock(&buffer_lock);
    uint64_t lost = atomic_exchange(&dropped, 0);
    if (lost)
        spool_fact("dropped %" PRIu64, lost);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const known_name *)a)->text, ((const known_name *)b)->text);
}

static uint32_t add_name(const char *name)
{
    size_t size = strlen(name) + 1;
    known_name *added = malloc(sizeof *added + size);
    if (!added)
        return 0;
    added->text = memcpy(added->storage, name, size);
    added->number = name_count + 1;
    if (!tsearch(added, &names, compare_names)) {
        free(added);
        return 0;
    }
    spool_fact("name %s", name);
    return ++name_count;
}

/* By text, not by address: a name's memory may be reused once its module is unloaded. */
uint32_t spool_name(const char *name)
{
    if (!name || !*name)
        return 0;
    pthread_mutex_lock(&names_lock);
    known_name *const *known = tfind(&(known_name){.text = name}, &names, compare_names);
    uint32_t number = known ? (*known)->number : add_name(name);
    pthread_mutex_unlock(&names_lock);
    return number;
}
