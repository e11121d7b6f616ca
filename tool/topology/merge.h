/* Putting together what several tables and files say of one machine. */
#ifndef FERRY_TOOL_TOPOLOGY_MERGE_H
#define FERRY_TOOL_TOPOLOGY_MERGE_H

#include "tool/topology/machine.h"

enum { MAX_PARTS = 1024 };

typedef struct assembly {
    machine *whole; /* NULL until the first part, whose numbering it keeps */
    origin first;
    size_t part_count;
} assembly;

/*
 * Ends a reader's work on `part`, which may be NULL: merges it if `status` is FERRY_OK, and frees
 * it in any case. A contradiction is refused, naming both places.
 */
ferry_status assembly_take(assembly *into, machine *part, origin place, ferry_status status);

/* Records peer access, unless the machine already holds the opposite. */
ferry_status merge_access(machine *m, size_t src, size_t dst, answer access, origin place);

/* Derives the facts that depend on all inputs. Call it after the last one. */
void machine_conclude(machine *m);

#endif
