/* The only part of the tool that links to MPI. */
#include <gpuferry/mpi.h>

#include "tool/bench/ranks/launcher.h"

static int start(int *rank, int *size, int *local_rank)
{
    int provided;
    MPI_Comm node;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
        return 1;
    /* From here on MPI's default handler ends the job on an error. */
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, *rank, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, local_rank);
    return MPI_Comm_free(&node);
}

static int allgather(void *argument, const void *mine, void *all, size_t size)
{
    (void)argument;
    MPI_Comm world = MPI_COMM_WORLD;
    return ferry_mpi_allgather(&world, mine, all, size);
}

static void finish(void)
{
    MPI_Finalize();
}

const launcher gpuferry_launcher = {start, allgather, finish};
