/* The database that `nsys export --type sqlite` writes. A table without rows is left out of it. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool/profile/event_log.h"
#include "tool/profile/readers.h"

#define COPIES "CUPTI_ACTIVITY_KIND_MEMCPY"
#define KERNELS "CUPTI_ACTIVITY_KIND_KERNEL"
#define MEMSETS "CUPTI_ACTIVITY_KIND_MEMSET"
#define GRAPHS "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
#define CALLS "CUPTI_ACTIVITY_KIND_RUNTIME"

/* The columns of the one query that reads every table. */
enum {
    FIELD_SOURCE,
    FIELD_START,
    FIELD_END,
    FIELD_PROCESS,
    FIELD_DEVICE,
    FIELD_STREAM,
    FIELD_BYTES,
    FIELD_COPY_KIND,
    FIELD_SRC_MEMORY,
    FIELD_DST_MEMORY,
    FIELD_SRC_DEVICE,
    FIELD_DST_DEVICE,
    FIELD_NAME,
    FIELD_COUNT
};

static const char *const fields[FIELD_COUNT] = {
    "",         "start",   "end",     "globalPid",   "deviceId",    "streamId",     "bytes",
    "copyKind", "srcKind", "dstKind", "srcDeviceId", "dstDeviceId", "demangledName"};

enum { SOURCE_COPIES, SOURCE_KERNELS, SOURCE_MEMSETS, SOURCE_GRAPHS, SOURCE_COUNT };
static const char *const sources[SOURCE_COUNT] = {COPIES, KERNELS, MEMSETS, GRAPHS};

/* By CUDA_MEMCPY_KIND, from 1. The last three are migrations of unified memory. */
static const activity copy_kinds[] = {ACTIVITY_H2D, ACTIVITY_D2H,  ACTIVITY_H2D, ACTIVITY_D2H,
                                      ACTIVITY_D2D, ACTIVITY_D2D,  ACTIVITY_D2D, ACTIVITY_D2D,
                                      ACTIVITY_H2H, ACTIVITY_PEER, ACTIVITY_H2D, ACTIVITY_D2H,
                                      ACTIVITY_PEER};

/* By CUDA_MEMOPR_MEMORY_KIND, which counts from 0 where CUPTI's own list counts from 1. */
static const memory_use memory_kinds[] = {USES_PAGEABLE, USES_PINNED, USES_DEVICE, USES_DEVICE,
                                          USES_MANAGED,  USES_DEVICE, USES_MANAGED};

typedef struct database {
    sqlite3 *db;
    const char *name;
    profile *into;
    sqlite3_stmt *string_by_id;
} database;

static ferry_status refuse(const database *e)
{
    return fail(FERRY_BAD_FILE, "%s: cannot read the database: %s", e->name, sqlite3_errmsg(e->db));
}

/* With `column` NULL, whether the table exists. False for a view, which could run for ever. */
static bool has(const database *e, const char *table, const char *column)
{
    return sqlite3_table_column_metadata(e->db, NULL, table, column, NULL, NULL, NULL, NULL,
                                         NULL) == SQLITE_OK;
}

static int64_t integer_at(sqlite3_stmt *row, int field, int64_t otherwise)
{
    return sqlite3_column_type(row, field) == SQLITE_INTEGER ? sqlite3_column_int64(row, field)
                                                             : otherwise;
}

static int device_at_field(sqlite3_stmt *row, int field)
{
    int64_t device = integer_at(row, field, -1);
    return device < 0 || device > INT16_MAX ? DEVICE_UNKNOWN : (int)device;
}

static copy_side side_at(sqlite3_stmt *row, int device_field, int memory_field)
{
    uint64_t memory = (uint64_t)integer_at(row, memory_field, -1);
    return (copy_side){.device = device_at_field(row, device_field),
                       .memory =
                           memory < COUNT_OF(memory_kinds) ? memory_kinds[memory] : USES_UNKNOWN};
}

static void add_copy(const database *e, sqlite3_stmt *row, const gpu_span *span, uint64_t bytes)
{
    uint64_t kind = (uint64_t)integer_at(row, FIELD_COPY_KIND, 0) - 1;
    if (kind >= COUNT_OF(copy_kinds)) {
        profile_mark_partial(e->into, "Copies of an unknown direction are left out.");
        return;
    }
    profile_add_copy(e->into, &(copy_event){.kind = copy_kinds[kind],
                                            .span = *span,
                                            .src = side_at(row, FIELD_SRC_DEVICE, FIELD_SRC_MEMORY),
                                            .dst = side_at(row, FIELD_DST_DEVICE, FIELD_DST_MEMORY),
                                            .bytes = bytes});
}

static void add_kernel(const database *e, sqlite3_stmt *row, const gpu_span *span)
{
    const unsigned char *name = NULL;
    sqlite3_bind_int64(e->string_by_id, 1, integer_at(row, FIELD_NAME, -1));
    if (sqlite3_step(e->string_by_id) == SQLITE_ROW)
        name = sqlite3_column_text(e->string_by_id, 0);
    profile_add_kernel(e->into, span, name ? (const char *)name : "");
    sqlite3_reset(e->string_by_id);
}

static void add_event(const database *e, sqlite3_stmt *row)
{
    gpu_span span = {.process = integer_at(row, FIELD_PROCESS, 0),
                     .stream = integer_at(row, FIELD_STREAM, 0),
                     .device = device_at_field(row, FIELD_DEVICE),
                     .start = integer_at(row, FIELD_START, 0),
                     .end = integer_at(row, FIELD_END, INT64_MIN)};
    int64_t stated = integer_at(row, FIELD_BYTES, 0);
    uint64_t bytes = stated > 0 ? (uint64_t)stated : 0;
    switch (sqlite3_column_int(row, FIELD_SOURCE)) {
    case SOURCE_COPIES:
        add_copy(e, row, &span, bytes);
        break;
    case SOURCE_KERNELS:
        add_kernel(e, row, &span);
        break;
    case SOURCE_MEMSETS:
        profile_add_memset(e->into, &span, bytes);
        break;
    default:
        profile_add_kernel(e->into, &span, "CUDA graph");
        profile_mark_partial(e->into,
                             "CUDA graphs were recorded whole and count as compute; nsys "
                             "--cuda-graph-trace=node shows their copies and NCCL kernels.");
    }
}

static ferry_status add_select(const database *e, int source, sqlite3_str *sql)
{
    const char *table = sources[source];
    sqlite3_str_appendf(sql, "%s SELECT %d", sqlite3_str_length(sql) ? " UNION ALL" : "", source);
    for (int field = FIELD_START; field < FIELD_COUNT; field++) {
        const char *column = fields[field];
        if (field == FIELD_NAME && !has(e, table, column))
            column = "shortName";
        bool needed = field <= FIELD_END || (field == FIELD_COPY_KIND && source == SOURCE_COPIES);
        if (has(e, table, column))
            sqlite3_str_appendf(sql, ", \"%w\"", column);
        else if (needed)
            return fail(FERRY_BAD_FILE, "%s: its table %s has no column %s", e->name, table,
                        column);
        else
            sqlite3_str_appendall(sql, ", NULL");
    }
    sqlite3_str_appendf(sql, " FROM %s", table);
    return FERRY_OK;
}

static ferry_status for_each_row(const database *e, const char *sql,
                                 void (*add)(const database *e, sqlite3_stmt *row))
{
    sqlite3_stmt *row;
    if (sqlite3_prepare_v2(e->db, sql, -1, &row, NULL) != SQLITE_OK)
        return refuse(e);
    int result;
    while ((result = sqlite3_step(row)) == SQLITE_ROW)
        if (add)
            add(e, row);
    ferry_status status = result == SQLITE_DONE ? FERRY_OK : refuse(e);
    sqlite3_finalize(row);
    return status;
}

/* In order of time, which keeps overlap exact. SQLite sorts a large table in temporary files. */
static ferry_status read_events(const database *e)
{
    sqlite3_str *builder = sqlite3_str_new(e->db);
    ferry_status status = FERRY_OK;
    for (int source = 0; source < SOURCE_COUNT && status == FERRY_OK; source++)
        if (has(e, sources[source], NULL))
            status = add_select(e, source, builder);
    bool any = sqlite3_str_length(builder) > 0;
    sqlite3_str_appendall(builder, " ORDER BY 2");
    char *sql = sqlite3_str_finish(builder);
    if (!sql)
        return fail(FERRY_NO_MEMORY, "no memory to read %s", e->name);
    if (status == FERRY_OK && any)
        status = for_each_row(e, sql, add_event);
    sqlite3_free(sql);
    return status;
}

static void add_peer_access(const database *e, sqlite3_stmt *row)
{
    profile_add_peer_access(e->into, (uint64_t)sqlite3_column_int64(row, 0));
}

/* A global id has the process's own in bits 24 to 47, below those of its machine. */
static void title_processes(event_log *log)
{
    for (size_t i = 0; log && i < log->process_count; i++) {
        logged_process *each = &log->processes[i];
        if (each->input == log->input)
            snprintf(each->title, sizeof each->title, "%d", (int)(each->id >> 24 & 0xffffff));
    }
}

static ferry_status read_tables(database *e)
{
    TRY(for_each_row(e, "SELECT count(*) FROM sqlite_master", NULL));
    if (!has(e, "StringIds", "value"))
        return fail(
            FERRY_BAD_FILE, "%s: it is a database, but not an Nsight Systems export%s", e->name,
            has(e, "StringTable", NULL) ? "; give the output of `nvprof -i FILE` instead" : "");
    if (sqlite3_prepare_v2(e->db, "SELECT value FROM StringIds WHERE id = ?", -1, &e->string_by_id,
                           NULL) != SQLITE_OK)
        return refuse(e);
    TRY(read_events(e));
    title_processes(e->into->log);
    if (!has(e, CALLS, "nameId"))
        return FERRY_OK;
    return for_each_row(e,
                        "SELECT count(*) FROM " CALLS " WHERE nameId IN (SELECT id FROM StringIds "
                        "WHERE value LIKE 'cu%EnablePeerAccess%')",
                        add_peer_access);
}

/* "immutable" takes no lock and leaves no journal beside the file. */
static char *uri_of(const char *path)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, path[0] == '/' ? "file:" : "file:./");
    for (const char *c = path; *c; c++)
        sqlite3_str_appendf(uri, "%%%02X", (unsigned char)*c);
    sqlite3_str_appendall(uri, "?immutable=1");
    return sqlite3_str_finish(uri);
}

static ferry_status read_sqlite(const profile_input *input, profile *into)
{
    if (!input->path)
        return fail(FERRY_BAD_FILE,
                    "%s: a database cannot be read from a pipe or from gzip; name the plain file",
                    input->name);
    char *uri = uri_of(input->path);
    if (!uri)
        return fail(FERRY_NO_MEMORY, "no memory to read %s", input->name);
    database e = {.name = input->name, .into = into};
    int opened = sqlite3_open_v2(uri, &e.db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    sqlite3_free(uri);
    if (opened == SQLITE_OK) {
        sqlite3_db_config(e.db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        sqlite3_limit(e.db, SQLITE_LIMIT_LENGTH, (int)(16 * MIB));
    }
    ferry_status status = opened == SQLITE_OK ? read_tables(&e) : refuse(&e);
    sqlite3_finalize(e.string_by_id);
    sqlite3_close(e.db);
    return status;
}

static bool is_database(const profile_input *input)
{
    return strcmp((const char *)input->head, "SQLite format 3") == 0;
}

const profile_reader nsys_sqlite_reader = {"Nsight Systems export", is_database, read_sqlite};
