/* What a trace holds: shared by the injection library, the merge, the reader and the replay. */
#ifndef FERRY_PRELOAD_CUPTI_RECORD_H
#define FERRY_PRELOAD_CUPTI_RECORD_H

#include <stdbool.h>
#include <stdint.h>

/* Each value is the letter that starts the record's line. docs/trace.md has the format. */
typedef enum record_type {
    RECORD_KERNEL = 'K',
    RECORD_MEMSET = 'M',
    RECORD_COPY = 'C',
    RECORD_STREAM_WAIT = 'W', /* `stream` waits for `awaited` */
    RECORD_HOST_WAIT = 'H'    /* a thread waited for `awaited` */
} record_type;

enum { RECORD_HOST = -1, RECORD_MAX_GPUS = 64 };

typedef enum copy_flag {
    COPY_PAGEABLE = 1,
    COPY_MANAGED = 2,
    COPY_BLOCKING = 4, /* the caller waited for its end */
    COPY_OWN = 8       /* through gpuferry's staging memory */
} copy_flag;

/* The work that was put on a stream before the call numbered `order`. */
typedef struct stream_mark {
    uint32_t stream; /* EVERY_STREAM: those of the record's GPU */
    uint32_t order;
} stream_mark;

#define EVERY_STREAM UINT32_MAX

typedef struct trace_record {
    int64_t start, end; /* nanoseconds */
    uint64_t bytes;
    uint64_t host_address; /* of a copy to or from the host; 0 if unknown */
    uint32_t process;
    uint32_t stream;
    uint32_t order; /* the number of the CUDA call, rising within a process; it wraps around */
    uint32_t name;  /* a kernel's; 0 if it has none */
    stream_mark awaited;
    int16_t gpu, src, dst;
    uint8_t type;
    uint8_t flags;
} trace_record;

/* Records are sorted by this. A wait comes after the work that it waited for. */
static inline int64_t record_time(const trace_record *record)
{
    return record->type == RECORD_HOST_WAIT ? record->end : record->start;
}

static inline bool order_precedes(uint32_t first, uint32_t second)
{
    return (uint32_t)(first - second) > INT32_MAX;
}

#define TRACE_MAGIC "gpuferry-trace"
enum { TRACE_VERSION = 1, MAX_TRACE_TEXT = 2000 };

/*
 * Each traced process leaves two files in the folder that this variable names: trace_records as
 * they lie in memory, and lines of text about them. The tool merges them when the command ends.
 */
#define SPOOL_VARIABLE "GPUFERRY_TRACE_SPOOL"
#define SPOOL_RECORDS ".records"
#define SPOOL_FACTS ".facts"

/* NCCL ignores case. This spelling tells the tool's NCCL_DEBUG from one that the program sets. */
#define OWN_NCCL_LEVEL "iNFO"

#endif
