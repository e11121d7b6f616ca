/* What the tool needs of MPI. A module beside the tool provides it, so that the tool needs none. */
#ifndef FERRY_TOOL_BENCH_RANKS_LAUNCHER_H
#define FERRY_TOOL_BENCH_RANKS_LAUNCHER_H

#include <gpuferry/comm.h>

#define LAUNCHER_MODULE "gpuferry-mpi.so"
#define LAUNCHER_SYMBOL "gpuferry_launcher"

typedef struct launcher {
    /* Gives 0 on success. `local_rank` counts the ranks of one node. */
    int (*start)(int *rank, int *size, int *local_rank);
    ferry_allgather *allgather; /* ignores its argument */
    void (*finish)(void);
} launcher;

/* Whether the environment says that this process is one of several ranks. */
bool launched_as_rank(void);

/* Whether this is one of several tasks that srun started without MPI's launch interface. */
bool launched_by_plain_srun(void);

ferry_status launcher_start(const launcher **started, int *rank, int *size, int *local_rank);

#endif
