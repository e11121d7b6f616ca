/**
 * @defgroup gpuferry_mpi MPI
 * A communicator over MPI's ranks. Inline, so that the library itself needs no MPI.
 * @{
 */
#ifndef GPUFERRY_MPI_H
#define GPUFERRY_MPI_H

#include <mpi.h>

#include <gpuferry/comm.h>

/** A ferry_allgather over the MPI_Comm that `argument` points to. */
static inline int ferry_mpi_allgather(void *argument, const void *mine, void *all, size_t size)
{
    return MPI_Allgather(mine, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE,
                         *(MPI_Comm *)argument) != MPI_SUCCESS;
}

/**
 * As ferry_comm_create(), for the processes of `ranks`, which all call it. MPI is used during this
 * call only.
 */
static inline ferry_status ferry_comm_create_mpi(ferry_context *context, MPI_Comm ranks,
                                                 const ferry_comm_options *options,
                                                 ferry_comm **comm)
{
    int rank = -1;
    int size = 0;
    MPI_Comm_rank(ranks, &rank);
    MPI_Comm_size(ranks, &size);
    return ferry_comm_create(context, rank, size, ferry_mpi_allgather, &ranks, options, comm);
}

/** @} */

#endif
